"""Theories with known posteriors of difficult shapes, for the tests of `tpm-emulate run`."""

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory

from tpm_stability.cobaya_adapter.builtin_solver import BuiltInSolver


def compute_signal(shape, a, b):
    """Return two outputs, each of which is measured to be 0 +- 1."""
    if shape == "curved":
        return np.array([np.sinh(a / 2) * 2, 3 * (b - 0.5 * a**2)])
    if shape == "bimodal":
        return np.array([(a**2 - 4) / 1.2, b + 0.5 * np.tanh(a)])
    return np.array([a + 0.1 * np.sin(b), np.expm1(b / 3) * 3 + 0.3 * a])


def is_stable(a, b):
    """A curved boundary through the peak of the likelihood."""
    return a > 0.15 * b**2 - 0.2


class Shaped(Theory):
    """A user's theory, which has no background check."""

    params = {"a": None, "b": None}
    shape = "bounded"
    noise = 0.0
    bias = 0.0
    saturation = np.inf

    def calculate(self, state, want_derived=True, *, a, b):
        if self.shape == "bounded" and not is_stable(a, b):
            return False
        if self.shape == "banded" and 0.3 < a < 1:
            return False
        noise = self.noise * np.sin(1e7 * (a + np.array([2, 3]) * b))
        signal = compute_signal(self.shape, a, b) + noise + self.bias
        state["signal"] = signal.clip(-self.saturation, self.saturation)
        state["derived"] = {"product": a * b + b}
        return True

    def get_can_provide_params(self):
        return ["product"]

    def get_signal(self):
        return self.current_state["signal"]


class Checked(Shaped, BuiltInSolver):
    """The same theory, whose evaluation also counts as a cheap background check."""

    extra_args = {}

    @classmethod
    def get_solver_id(cls):
        return "checked"

    @classmethod
    def get_default_settings(cls):
        return {}

    def translate_param(self, name):
        return name


class Signal(Likelihood):
    params = {"offset": {"prior": {"dist": "norm", "loc": 0, "scale": 0.3}}}

    noise = 0.0

    def get_requirements(self):
        return {"signal": None}

    def initialize(self):
        self._rng = np.random.default_rng()

    def logp(self, offset, **_):
        residuals = self.provider.get_signal() + np.array([0, offset])
        return -0.5 * residuals @ residuals + self.noise * self._rng.normal()


def build_input(output, shape, refs, *, theory="Shaped", seed=1, **options):
    """Return a Cobaya input with the `ref` of a and of b in `refs`."""
    return {
        "theory": {f"posterior_toys.{theory}": {"shape": shape, **options}},
        "likelihood": {"posterior_toys.Signal": None},
        "params": {
            name: {"prior": {"min": -15, "max": 15}, "ref": ref, "proposal": 0.5}
            for name, ref in zip("ab", refs, strict=True)
        }
        | {"product": None},
        "sampler": {
            "mcmc": {
                "seed": seed,
                "max_samples": 4000,
                "Rminus1_stop": 0,
                "learn_every": 2000,
                "measure_speeds": False,
            }
        },
        "output": str(output),
    }


def integrate_posterior(shape):
    """Return a, b and the exact posterior weight on a grid, with `offset` marginalized."""
    a, b = np.meshgrid(*[np.linspace(-15, 15, 1201)] * 2)
    first, second = compute_signal(shape, a, b)
    weights = np.exp(-0.5 * (first**2 + second**2 / (1 + 0.3**2)))
    weights *= {"bounded": is_stable(a, b), "banded": (a <= 0.3) | (a >= 1)}.get(shape, 1)
    return a.ravel(), b.ravel(), weights.ravel() / weights.sum()
