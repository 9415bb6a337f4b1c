"""A user's theory and likelihoods, for the tests of `tpm-emulate run` and `verify`."""

import os
import signal
from pathlib import Path

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory
from scipy.interpolate import interp1d

GRID = np.linspace(0, 1, 6)
SIGMA = 0.02


def compute_curve(x, amplitude, slope, floor=0.1):
    return amplitude * np.exp(slope * np.asarray(x)) + floor


class Curve(Theory):
    """An exponential, with each kind of getter. Files in the working directory alter it.

    It appends a line to `calls` at each call, and multiplies the curve by the number in `gain`.
    """

    params = {
        "amplitude": None,
        "slope": None,
        "floor": 0.1,
        "rate": {"value": lambda slope: 2 * slope, "derived": False},
        "end_value": {"derived": True, "latex": "y_1"},
    }
    scale = 1.0
    crash_call_count = 0

    def get_can_provide(self):
        return ["moment"]

    def get_can_provide_params(self):
        return ["start_value"]

    def calculate(self, state, want_derived=True, *, amplitude, slope, floor, rate):
        with Path("calls").open("a") as file:
            file.write("\n")
        if count_calls() == self.crash_call_count:
            os._exit(0)
        raise_pending_interrupt("theory")
        gain = float(Path("gain").read_text()) if Path("gain").exists() else 1.0
        state["arguments"] = (gain * self.scale * amplitude, rate / 2, floor)
        start_value, end_value = compute_curve([0, 1], *state["arguments"])
        state["derived"] = {"start_value": start_value, "end_value": end_value}

    def get_curve(self):
        return self.get_curve_at(GRID)

    def get_curve_at(self, x, *, factor=1):
        return factor * compute_curve(x, *self.current_state["arguments"])

    def get_summary(self):
        values = self.get_curve()
        return {"name": "curve", "count": 6, ("ends", 2): [(values[0], None), values[-1:]]}

    def get_interpolator(self):
        return interp1d(GRID, self.get_curve())

    def get_result(self, result_name, order=1):
        return float(np.mean(self.get_curve() ** order))


class CurveWithPriors(Curve):
    prior = {"text": "lambda slope: -slope", "function": lambda slope: -(slope**2)}


class CurveData(Likelihood):
    """Noise-free data at amplitude = 1 and slope = 0.5, with a calibration parameter."""

    type = "curve"
    params = {
        "calibration": {"prior": {"dist": "norm", "loc": 1, "scale": 0.01}, "proposal": 0.01},
        "residual": {"derived": True},
    }
    sigma = SIGMA

    def get_requirements(self):
        return {"curve": None, "curve_at": {"x": [0.5]}, "summary": None, "moment": None} | {
            "start_value": None
        }

    def logp(self, _derived=None, *, calibration, **_):
        raise_pending_interrupt("chain")
        provider, summary = self.provider, self.provider.get_summary()
        (start_value, _), end_values = summary["ends", 2]
        values = [
            *provider.get_curve()[1 : summary["count"] - 1],
            *provider.get_curve_at([0.5], factor=2) / 2,
            (start_value + provider.get_param("start_value")) / 2,
            *end_values,
            provider.get_result("moment", order=1),
        ]
        expected = [*compute_curve([*GRID[1:-1], 0.5, 0, 1], 1, 0.5)]
        expected.append(compute_curve(GRID, 1, 0.5).mean())
        residuals = (calibration * np.array(values) - expected) / self.sigma
        if _derived is not None:
            _derived["residual"] = residuals[0]
        return -0.5 * residuals @ residuals


class MidpointData(Likelihood):
    """The curve at `x`, which is a number or the name of a parameter."""

    x = 0.25
    factor = 1
    min_slope = 0

    def get_requirements(self):
        return {"curve_at": {"x": [0.5]}}

    def logp(self, **_):
        if self.provider.get_param("slope") < self.min_slope:
            return -np.inf
        x = self.provider.get_param(self.x) if isinstance(self.x, str) else self.x
        values = self.provider.get_curve_at(x, factor=self.factor) / self.factor
        return -0.5 * np.sum((values - compute_curve(x, 1, 0.5)) ** 2) / SIGMA**2


class InterpolatorData(Likelihood):
    def get_requirements(self):
        return {"interpolator": None}

    def logp(self, **_):
        return -float(self.provider.get_interpolator()(0.5))


def count_calls():
    return Path("calls").stat().st_size if Path("calls").exists() else 0


def raise_pending_interrupt(stage):
    """Send Ctrl-C once if the file `interrupt_STAGE` exists, after some progress in that stage."""
    if not (path := Path(f"interrupt_{stage}")).exists():
        return
    samples = Path("out/c.unverified/c.1.txt")
    if count_calls() > 6 if stage == "theory" else samples.exists() and samples.stat().st_size:
        path.unlink()
        signal.raise_signal(signal.SIGINT)


def make_curve_input(**theory_options):
    directory = str(Path(__file__).parent)
    return {
        "theory": {"curve_model.Curve": {"python_path": directory, **theory_options}},
        "likelihood": {"curve_model.CurveData": {"python_path": directory}},
        "params": {
            "log_amplitude": {"prior": [-1, 1], "ref": [0.02, 0.01], "drop": True},
            "amplitude": {"value": "lambda log_amplitude: np.exp(log_amplitude)"},
            "slope": {"prior": [0, 1], "ref": [0.48, 0.02]},
            "twice_end_value": {"derived": "lambda end_value: 2 * end_value"},
        },
        "prior": {"slope_prior": "lambda slope: -0.5 * ((slope - 0.5) / 0.1) ** 2"},
        "sampler": {"mcmc": {"seed": 1, "max_samples": 600, "output_every": 50}},
        "output": "out/c",
    }
