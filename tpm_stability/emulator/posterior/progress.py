"""The record of a run's rounds: its progress messages, and the detection of a stall."""

import logging
import math
import time
from statistics import median
from typing import Any

from tpm_stability.common.formatting import format_duration
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.validation import Validation, count_validation_points

logger = logging.getLogger(__name__)

# The error typically falls as this power of the number of training points.
_CONVERGENCE_EXPONENT = 2.0
_MAX_GROWTH_FACTOR = 4.0
# A run has stalled if doubling the training set has not lowered the error by this factor.
_STALL_FACTOR = 0.85
_MAX_FAILED_COUNT = 5
_MIN_STALL_CALLS_PER_PARAMETER, _MIN_STALL_CALL_COUNT = 15, 80


def estimate_growth(error_ratio: float) -> float:
    """Estimate the factor on the training set's size that lowers the error by `error_ratio`."""
    return float(min(max(error_ratio, 1) ** (1 / _CONVERGENCE_EXPONENT), _MAX_GROWTH_FACTOR))


class RoundHistory:
    """The estimated error after each round.

    Parameters
    ----------
    solver : Solver
        The real model, which counts the calls.
    tolerance : float
        The error to reach.

    Attributes
    ----------
    rounds : list of dict
        The entry ``history`` of the report.
    validation_count : int
        The number of validations so far.
    failed_errors : list of float
        The measured error of each that failed.
    """

    def __init__(self, solver: Solver, tolerance: float) -> None:
        self._solver, self._tolerance = solver, tolerance
        self.rounds: list[dict[str, Any]] = []
        self.validation_count = 0
        self.failed_errors: list[float] = []
        self._errors: list[tuple[int, float]] = []
        self._start_time, self._start_call_count = time.monotonic(), solver.call_count

    def add_round(self, error: float) -> None:
        """Record and log a round with this estimated `error`, which is infinite if unknown."""
        solver = self._solver
        self._errors.append((len(solver.results), error))
        entry = {"round": len(self.rounds) + 1, "solver_call_count": solver.call_count}
        self.rounds.append(entry | {"estimated_error": error if math.isfinite(error) else None})
        logger.info(
            "Round %d: %d solver calls, error in ln L %s, about %s until the chain starts.",
            *entry.values(),
            f"about {error:.2g}" if math.isfinite(error) else "not yet known",
            format_duration(self._estimate_remaining_seconds(error)),
        )

    def _estimate_remaining_seconds(self, error: float) -> float:
        solver = self._solver
        call_count = len(solver.results) * (estimate_growth(error / self._tolerance) - 1)
        call_count += sum(count_validation_points(solver))
        elapsed_seconds = time.monotonic() - self._start_time
        new_call_count = max(
            solver.call_count - self._start_call_count, len(solver.parameter_indices)
        )
        return call_count * max(
            elapsed_seconds / new_call_count, solver.call_seconds / solver.worker_count
        )

    def add_validation(self, validation: Validation, failures: list[str]) -> None:
        """Record and log a `validation`, with its `failures`."""
        self.validation_count += 1
        if failures:
            self.failed_errors.append(validation.error_std)
            logger.info(
                "Validation failed, so its points join the training set. %s", " ".join(failures)
            )
        else:
            logger.info(
                "Validation passed after %d solver calls: the error in ln L is %.2g.",
                *(self._solver.call_count, validation.error_std),
            )

    def is_validation_stalled(self) -> bool:
        """Return whether several validations have failed, and the last few were no better."""
        errors = self.failed_errors
        is_improving = len(errors) < _MAX_FAILED_COUNT or errors[-1] < min(errors[:-2]) / 2
        return not is_improving or len(errors) >= 2 * _MAX_FAILED_COUNT

    def is_stalled(self, error: float) -> bool:
        """Return whether `error` is hardly below that of half as many solver results."""
        count, dimension = len(self._solver.results), len(self._solver.parameter_indices)
        if count < max(_MIN_STALL_CALL_COUNT, _MIN_STALL_CALLS_PER_PARAMETER * dimension):
            return False
        earlier = [value for size, value in self._errors if size <= count / 2 and value < math.inf]
        later = [*(value for size, value in self._errors if size > count / 2), error]
        # The estimates are noisy, and the first ones are unreliable.
        return len(earlier) >= 3 and median(later[-3:]) > _STALL_FACTOR * median(earlier[-3:])
