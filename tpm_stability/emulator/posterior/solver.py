"""The real model on a pool of workers, with a record of every verdict and a limit on calls."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array, Indices, Mask
from tpm_stability.emulator.posterior.result_store import ResultStore
from tpm_stability.emulator.posterior.solver_results import SolverResult
from tpm_stability.emulator.posterior.solver_task import SolverMetadata, SolverTask, TaskMode
from tpm_stability.parallel.pool import Pool
from tpm_stability.parallel.progress import create_progress_bar
from tpm_stability.parallel.workers import Workers
from tpm_stability.stability.verdicts import Verdict

logger = logging.getLogger(__name__)

# A run makes thousands of checks, so a slower one costs more than the solver calls that it saves.
_MAX_CHECK_SECONDS = 1.0
_MIN_PROGRESS_BAR_SECONDS = 10.0


class NotVerifiedError(UserError):
    """The emulator cannot be verified. The run reports the message as its failure."""


class CallLimitError(NotVerifiedError):
    """More solver calls are needed than the limit allows."""


def _require_same_solver(first: SolverMetadata, current: SolverMetadata) -> None:
    if first.signature["source_hash"] != current.signature["source_hash"]:
        raise UserError("The solver's files changed during the run. Run again with --resume.")


@contextmanager
def open_solver(info: Info, workers: Workers) -> Iterator[Solver]:
    """Set up the model of `info`, a result of `build_solver_info`, on `workers`."""
    with workers.open_pool(partial(SolverTask, info), _require_same_solver) as pool:
        yield Solver(pool)


class Solver:
    """Runs the real model or its background check at points of the D sampled parameters.

    Parameters
    ----------
    pool : Pool
        A pool of `SolverTask`.

    Attributes
    ----------
    metadata : SolverMetadata
        The description of the model.
    worker_count : int
        The number of calls that run at once.
    parameter_indices : list of int
        The d coordinates on which the solver depends.
    store : ResultStore or None
        Receives each result.
    results : list of SolverResult
        Those of the calls so far, and any that were reused.
    checked_points : list of numpy.ndarray
        The d coordinates of each point that the background check has decided.
    check_verdicts : list of bool
        Whether it accepted each.
    call_count, max_call_count, unknown_count : int
        The number of solver calls, its limit, and the number that crashed or timed out.
    last_message : str
        The latest reason for which a point gave no result.
    """

    def __init__(self, pool: Pool[SolverResult, SolverMetadata]) -> None:
        self._pool, self.metadata, self.worker_count = pool, pool.metadata, pool.size
        names = self.metadata.interface.parameter_names
        self.parameter_indices = [self.metadata.sampled_names.index(name) for name in names]
        self.store: ResultStore | None = None
        self.results: list[SolverResult] = []
        self.checked_points: list[Array] = []
        self.check_verdicts: list[bool] = []
        self.call_count, self.max_call_count, self.unknown_count = 0, np.inf, 0
        self.last_message = ""
        self._check_times: list[float] = []

    @property
    def call_seconds(self) -> float:
        """The median time of a successful call, in s."""
        times = [result.seconds for result in self.results if result.verdict == Verdict.STABLE]
        return float(np.median(times or [0]))

    @property
    def check_seconds(self) -> float:
        """The mean time of the background check, without the first one, in s."""
        return float(np.mean(self._check_times[1:] or [0]))

    @property
    def has_check(self) -> bool:
        """Whether there is a background check that is cheap enough to use."""
        is_slow = len(self._check_times) > 5 and self.check_seconds > _MAX_CHECK_SECONDS
        return self.metadata.has_check and not is_slow

    def list_called_points(self) -> tuple[Array, Indices]:
        """Return the d coordinates of each of `results`, of shape (n, d), and its `Verdict`."""
        names = self.metadata.interface.parameter_names
        points = [[result.values[name] for name in names] for result in self.results]
        verdicts = np.array([result.verdict for result in self.results], int)
        return np.reshape(points, (-1, len(names))), verdicts

    def round_up_count(self, count: float) -> int:
        """Return the smallest multiple of `worker_count` that is at least `count`."""
        return self.worker_count * int(np.ceil(count / self.worker_count))

    def check_points(self, points: Array) -> Mask:
        """Return which `points`, of shape (n, D), pass the check. Without one, all do."""
        if not self.has_check:
            return np.ones(len(points), bool)
        is_accepted = np.zeros(len(points), bool)
        results = self._pool.evaluate_points(np.insert(points, 0, TaskMode.CHECK, axis=1))
        for row, result in enumerate(results):
            if payload := result.payload:
                is_accepted[row] = payload.verdict == Verdict.STABLE
                self.checked_points.append(points[row, self.parameter_indices])
                self.check_verdicts.append(bool(is_accepted[row]))
                self._check_times.append(payload.seconds)
            self.last_message = (payload or result).message or self.last_message
        return is_accepted

    def solve_points(self, points: Array) -> list[SolverResult]:
        """Run the real model.

        Parameters
        ----------
        points : numpy.ndarray
            Shape (n, D).

        Returns
        -------
        list of SolverResult
            One for each point. The verdict of a crash or a timeout is UNKNOWN.

        Raises
        ------
        CallLimitError
            If these calls would exceed `max_call_count`.
        """
        if self.call_count + len(points) > self.max_call_count:
            raise CallLimitError(
                f"After {self.call_count} solver calls, {len(points)} more would exceed the limit "
                f"of {self.max_call_count}. Run again with --resume and a larger --max-calls."
            )
        results = [SolverResult(Verdict.UNKNOWN.value)] * len(points)
        task_points = np.insert(points, 0, TaskMode.SOLVE, axis=1)
        is_slow = self.call_seconds * len(points) / self.worker_count > _MIN_PROGRESS_BAR_SECONDS
        with create_progress_bar(len(points), description="Solver", is_hidden=not is_slow) as bar:
            bar.leave = False
            for rows, chunk in self._pool.iter_results(task_points):
                for row, entry in zip(rows, chunk, strict=True):
                    values = dict(
                        zip(self.metadata.sampled_names, points[row].tolist(), strict=True)
                    )
                    unknown = SolverResult(Verdict.UNKNOWN.value, entry.message, values=values)
                    results[row] = entry.payload or unknown
                    self._record_result(results[row])
                bar.update(len(rows))
        # The order of arrival varies, and a seeded run must not depend on it.
        self.results += results
        return results

    def _record_result(self, result: SolverResult) -> None:
        self.call_count += 1
        if self.store:
            self.store.append_result(result)
        if result.verdict != Verdict.STABLE:
            self.last_message = result.message
            logger.debug("The solver gave no result: %s", result.message)
        if result.verdict == Verdict.UNKNOWN:
            self.unknown_count += 1
            logger.warning("A solver call gave no verdict. %s", result.message)
