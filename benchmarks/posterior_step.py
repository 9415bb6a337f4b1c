"""The time that the theory takes in one step of a chain."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.model import get_model
from cobaya.yaml import yaml_load_file

from benchmarks.posterior_comparison import Samples

STEP_COUNT = 500


class Stopwatch:
    """Accumulates, in `seconds`, the time of the functions that it wraps."""

    seconds = 0.0

    def wrap_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that calls `function` and adds its duration to `seconds`."""

        def call_function(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments, **options)
            self.seconds += time.perf_counter() - start
            return result

        return call_function


class TimedProvider:
    """A proxy of Cobaya's provider that times each ``get_*`` call."""

    def __init__(self, provider: Any, stopwatch: Stopwatch) -> None:
        self._provider, self._stopwatch = provider, stopwatch

    def __getattr__(self, name: str) -> Any:
        """Return the provider's attribute `name`."""
        value = getattr(self._provider, name)
        return self._stopwatch.wrap_function(value) if name.startswith("get_") else value


def measure_step_time(input_path: Path, samples: Samples) -> tuple[float, float]:
    """Evaluate a model at up to `STEP_COUNT` points of its chain, with no cached results.

    Parameters
    ----------
    input_path : pathlib.Path
        The Cobaya input.
    samples : Samples
        Its chain.

    Returns
    -------
    theory_seconds : float
        The median time in the theories. It includes the likelihoods' calls of ``get_Cl`` and the
        other getters, which Cobaya's own timing attributes to the likelihoods.
    step_seconds : float
        The median time of the whole posterior.
    """
    model, stopwatch = get_model(yaml_load_file(str(input_path)) | {"debug": 40}), Stopwatch()
    for theory in model.theory.values():
        theory.check_cache_and_compute = stopwatch.wrap_function(theory.check_cache_and_compute)
    for likelihood in model.likelihood.values():
        likelihood.provider = TimedProvider(model.provider, stopwatch)
    durations = []
    for point in samples.select_columns(model.parameterization.sampled_params())[-STEP_COUNT:]:
        stopwatch.seconds, start = 0.0, time.perf_counter()
        model.logposterior(point, cached=False)
        durations.append((stopwatch.seconds, time.perf_counter() - start))
    theory_seconds, step_seconds = np.median(durations, axis=0)
    return theory_seconds, step_seconds
