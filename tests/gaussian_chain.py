"""A Cobaya input with no theory, for the tests that run samplers."""

import signal
import time

from cobaya import mpi
from cobaya.likelihood import Likelihood


class UnitGaussian(Likelihood):
    """A unit Gaussian in x and y. The class attributes inject faults, and are not options."""

    type = "toy"
    params = {"x": None, "y": None}
    _fault, _fault_call_index, _fault_rank = "", 0, 0

    def initialize(self):
        self._call_count = 0
        self._is_faulty = mpi.rank() == self._fault_rank
        if self._fault == "initialize":
            if self._is_faulty:
                raise OSError("no data file")
            mpi.allgather(None)  # a collective call that the faulty rank never makes

    def logp(self, x, y, **_):
        self._call_count += 1
        if self._is_faulty and self._fault == "delay":
            time.sleep(0.001)
        if self._is_faulty and self._call_count == self._fault_call_index:
            if self._fault == "interrupt":
                signal.raise_signal(signal.SIGINT)
            if self._fault == "error":
                raise TypeError("invalid operand")
        return -0.5 * (x**2 + y**2)


def make_gaussian_input(sampler="mcmc", **options):
    defaults = {
        "mcmc": {"seed": 1, "max_samples": 20, "measure_speeds": False},
        "minimize": {"method": "scipy", "best_of": 1, "seed": 1},
    }
    axis = {"prior": {"min": -9, "max": 9}, "ref": {"dist": "norm", "scale": 1}, "proposal": 1}
    return {
        "likelihood": {"gaussian_chain.UnitGaussian": None},
        "params": {
            "x": axis | {"latex": r"\xi"},
            "y": dict(axis),
            "total": {"derived": "lambda x, y: x + y"},
        },
        "sampler": {sampler: defaults.get(sampler, {}) | options},
    }
