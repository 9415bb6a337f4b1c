"""The backend that runs a task on the ranks of an MPI job.

Each rank keeps the task in a child process, since a crash of a rank would abort the whole job.
"""

import itertools
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing, contextmanager
from typing import Any

from tpm_stability.common.errors import UserError, format_exception_line
from tpm_stability.common.types import Array
from tpm_stability.parallel.backends import (
    LocalBackend,
    RunningTask,
    create_build_request,
    pickle_callable,
)
from tpm_stability.parallel.task import TaskFactory
from tpm_stability.parallel.worker import Worker
from tpm_stability.parallel.worker_main import BuildRequest

_POLL_INTERVAL_SECONDS = 0.005


class _Rank(LocalBackend):
    """The workers of one rank, by task ID."""

    def __init__(self, timeout: float, preload_module: str) -> None:
        super().__init__(1, timeout, preload_module)
        self._workers: dict[int, Worker] = {}

    def get_worker(self, task_id: int, request: BuildRequest, open_ids: set[int]) -> Worker:
        for closed_id in self._workers.keys() - open_ids:
            self._workers.pop(closed_id).close()
        if task_id not in self._workers:
            self._workers[task_id] = self.create_worker(request)
        return self._workers[task_id]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.cancel()
        super().close()


# mpi4py calls a module-level function on each rank, so the rank's state is module-level too.
_active_ranks: list[_Rank] = []
_other_ranks_exited = threading.Event()


def _run_on_rank(
    task_id: int, request: BuildRequest, open_ids: set[int], chunk: Array | None
) -> Any:
    worker = _active_ranks[-1].get_worker(task_id, request, open_ids)
    return worker.build_task() if chunk is None else worker.evaluate_chunk(chunk)


def _call_collectively(pickled_function: bytes) -> Any:
    """Call a function once all ranks have loaded it. Until then, a rank accepts no other call."""
    from mpi4py import MPI

    communicator, failure = MPI.COMM_WORLD, ""
    try:
        function = pickle.loads(pickled_function)
    except Exception as error:  # loading imports users' modules, which can raise any type
        failure = (
            f"MPI rank {communicator.rank} cannot load the input: {format_exception_line(error)}. "
            "Make the same modules importable on all ranks."
        )
    barrier = communicator.Ibarrier()
    while not barrier.Test():  # a blocking call would occupy the core that a busy rank may need
        time.sleep(_POLL_INTERVAL_SECONDS)
    if failures := list(filter(None, communicator.allgather(failure))):
        raise UserError(failures[0])
    return communicator.rank, function()


class MpiBackend:
    """Runs a task on the other ranks. `open_mpi_backend` creates it.

    Parameters
    ----------
    executor : concurrent.futures.Executor
        The executor of mpi4py.
    worker_count : int
        The number of ranks that serve it.
    """

    def __init__(self, executor: Executor, worker_count: int) -> None:
        self._executor, self._worker_count = executor, worker_count
        self._task_ids = itertools.count()
        self._open_ids: set[int] = set()

    @contextmanager
    def start_task(self, factory: TaskFactory[Any, Any]) -> Iterator[RunningTask]:
        """Build the task of `factory` on the ranks, and yield it as a `RunningTask`."""
        task_id, request = next(self._task_ids), create_build_request(factory)

        def submit(chunk: Array | None) -> Future[Any]:
            return self._executor.submit(_run_on_rank, task_id, request, {*self._open_ids}, chunk)

        self._open_ids.add(task_id)
        try:
            builds = [submit(None) for _ in range(self._worker_count)]
            yield RunningTask(submit, self._worker_count, builds[0].result())
        finally:
            self._open_ids.remove(task_id)

    def run_on_all_ranks[T](self, function: Callable[[], T]) -> list[T]:
        """Call `function` on every rank at once, as `Workers.run_on_all_ranks` describes."""
        from mpi4py import MPI

        pickled_function = pickle_callable(function)
        # While it starts, the executor's thread makes collective calls on COMM_WORLD too.
        self._executor.submit(int).result()
        futures = [
            self._executor.submit(_call_collectively, pickled_function)
            for _ in range(MPI.COMM_WORLD.size - 1)
        ]
        try:
            own_result = _call_collectively(pickled_function)
        finally:
            wait(futures)
        results = dict([own_result, *(future.result() for future in futures)])
        return [results[rank] for rank in sorted(results)]


@contextmanager
def open_mpi_backend(timeout: float, preload_module: str) -> Iterator[MpiBackend]:
    """Enter the block on rank 0. The other ranks serve it, and exit when it leaves the block.

    Parameters
    ----------
    timeout : float
        The time limit for one point, in s.
    preload_module : str
        A module that each rank's child process imports at once, or ``""``.

    Yields
    ------
    MpiBackend
        The backend.

    Raises
    ------
    UserError
        If mpi4py or an MPI library is missing, or the other ranks have exited.
    """
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except (ImportError, RuntimeError) as error:
        raise UserError(
            f"--mpi needs an MPI library and mpi4py (pip install mpi4py): {error}"
        ) from error
    if _other_ranks_exited.is_set():
        raise UserError(
            "The other MPI ranks exited after the previous call. Enclose all calls in one "
            "'with Workers(mpi=True) as workers:' block, and pass workers=workers to each."
        )
    executor: Any
    with closing(_Rank(timeout, preload_module)) as rank:
        _active_ranks.append(rank)
        try:
            with MPICommExecutor() as executor:
                if executor is not None:
                    yield MpiBackend(executor, max(1, MPI.COMM_WORLD.size - 1))
        finally:
            _active_ranks.pop()
            if MPI.COMM_WORLD.size > 1:
                _other_ranks_exited.set()
    if executor is None:
        sys.exit()
