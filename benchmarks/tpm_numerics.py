"""The effect of TPMCAMB's numerical settings on the Planck likelihood, and the time of a call.

    EFTCAMB_PATH=... COBAYA_PACKAGES_PATH=... OMP_NUM_THREADS=1 python -m benchmarks.tpm_numerics

tpm_points.csv has twelve points at the limits of the prior in sig and c, and three inside it. At
the twelve, M and the standard parameters were chosen to put ln L 5 to 15 below its peak.
"""

import os
import time
import timeit
from typing import Any

import numpy as np
from cobaya.model import Model, get_model
from cobaya.yaml import yaml_load_file

from benchmarks.common import ROOT
from tpm_stability.common.cli import print_lines

_THEORY = "tpm_stability.TPMCAMB"
_VARIANTS: dict[str, dict[str, Any]] = {
    "example": {},
    "floor": {"kinetic_floor": 1e-6},
    "nodes": {"spline_boost": 2},
    "turn-on": {"extra_args": {"EFTCAMB_turn_on_time": 2e-8}},
}


def create_model(names: list[str], changes: dict[str, Any]) -> Model:
    """Create the theory and the Planck likelihoods of the example, with changed options."""
    info = yaml_load_file(str(ROOT / "examples/tpm_planck.yaml"))
    options = info["theory"][_THEORY]
    extra_args = options["extra_args"] | changes.get("extra_args", {})
    options |= changes | {"path": os.environ["EFTCAMB_PATH"], "extra_args": extra_args}
    return get_model(
        {
            "theory": info["theory"],
            "likelihood": {name: None for name in info["likelihood"] if name.startswith("planck")},
            "params": {name: {"prior": [-10, 10]} for name in names}
            | {"A_planck": 1, "sigma8": None},
            "stop_at_error": True,
            "debug": "ERROR",
        }
    )


def measure_setup(model: Model, point: dict[str, float]) -> tuple[float, float]:
    """Return the seconds of a verdict, and of all the work before EFTCAMB's own calculation."""
    theory = model.theory[_THEORY]
    inputs = {name: value for name, value in point.items() if name not in ("As", "ns")}
    calls = (lambda: theory.verdict_solver.solve_background(inputs), lambda: theory.set(inputs, {}))
    verdict_seconds, setup_seconds = (
        min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3)) for call in calls
    )
    return verdict_seconds, setup_seconds


def main() -> None:
    """Print ln L and the CPU time with the example's settings, and the change with each variant."""
    table = np.genfromtxt(ROOT / "benchmarks/tpm_points.csv", delimiter=",", names=True)
    names = list(table.dtype.names or ())
    models = {name: create_model(names, changes) for name, changes in _VARIANTS.items()}
    for row in table:
        point = {name: float(row[name]) for name in names}
        loglikes, cells = {}, []
        for name, model in models.items():
            start_time = time.process_time()
            loglikes[name] = model.loglike(point, return_derived=False)
            value = loglikes[name] - (loglikes["example"] if name != "example" else 0)
            cells.append(f"{name} {value:+.3f} ({time.process_time() - start_time:.1f} s)")
        verdict_seconds, setup_seconds = measure_setup(models["example"], point)
        print_lines(
            f"{', '.join(f'{point[name]:g}' for name in names[:4])}: {', '.join(cells)}, "
            f"verdict {1e3 * verdict_seconds:.2f} ms, setup {setup_seconds:.2f} s"
        )


if __name__ == "__main__":
    main()
