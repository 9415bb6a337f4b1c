"""The backends that run a task in this process, or in child processes on this machine."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from queue import LifoQueue
from typing import Any, Protocol

import cloudpickle

from tpm_stability.common.errors import UserError, format_exception_line
from tpm_stability.common.logs import is_debug_enabled
from tpm_stability.common.types import Array
from tpm_stability.parallel.process import WorkerProcess
from tpm_stability.parallel.task import ChunkResult, TaskFactory, TaskResult, evaluate_chunk
from tpm_stability.parallel.worker import Worker
from tpm_stability.parallel.worker_main import BuildRequest


@dataclass(frozen=True)
class RunningTask:
    """A task that a backend has started.

    Attributes
    ----------
    submit : callable
        Starts the evaluation of a chunk of points, and returns its future.
    worker_count : int
        The number of chunks that can run at once.
    metadata : object
        The task's metadata.
    """

    submit: Callable[[Array], Future[ChunkResult[Any]]]
    worker_count: int
    metadata: Any


class Backend(Protocol):
    """Where tasks run."""

    def start_task(self, factory: TaskFactory[Any, Any]) -> AbstractContextManager[RunningTask]:
        """Build the task of `factory` on workers that run no other task."""


def create_build_request(factory: TaskFactory[Any, Any]) -> BuildRequest:
    """Serialize a task for other processes.

    Parameters
    ----------
    factory : TaskFactory
        It may refer to lambdas, and to classes that a notebook or a script defines.

    Returns
    -------
    BuildRequest
        The request, with the current log level.

    Raises
    ------
    UserError
        If the factory refers to an object that cannot be pickled.
    """
    return BuildRequest(pickle_callable(factory), is_debug_enabled())


def pickle_callable(function: Callable[[], object]) -> bytes:
    """Serialize `function` with cloudpickle, or raise `UserError` if that is impossible."""
    try:
        return cloudpickle.dumps(function)
    except Exception as error:  # a user's object can raise any type while it is pickled
        raise UserError(
            f"The input cannot be sent to a worker process: {format_exception_line(error)}. "
            "Remove that object from the input, or use Workers(serial=True)."
        ) from error


class SerialBackend:
    """Runs a task in this process, with no timeout or crash isolation."""

    @contextmanager
    def start_task(self, factory: TaskFactory[Any, Any]) -> Iterator[RunningTask]:
        """Build the task of `factory`, and yield it as a `RunningTask`."""
        task = factory()

        def submit(chunk: Array) -> Future[ChunkResult[Any]]:
            payloads, seconds = evaluate_chunk(task, chunk)
            future: Future[ChunkResult[Any]] = Future()
            future.set_result(ChunkResult(0, list(map(TaskResult, payloads)), seconds))
            return future

        yield RunningTask(submit, 1, task.metadata)


class LocalBackend:
    """Runs a task in child processes. The first process starts at once, and the others on demand.

    Parameters
    ----------
    worker_count : int
        The maximum number of processes for one task.
    timeout : float
        The time limit for one point, in s.
    preload_module : str
        A module that the first process imports while the task is being prepared, or ``""``.
    """

    def __init__(self, worker_count: int, timeout: float, preload_module: str) -> None:
        self._worker_count, self._timeout = worker_count, timeout
        self._spare_process: WorkerProcess | None = WorkerProcess(preload_module)

    def create_worker(self, request: BuildRequest) -> Worker:
        """Create a worker for `request`, on the process started in advance if that is unused."""
        process, self._spare_process = self._spare_process, None
        return Worker(request, self._timeout, process)

    @contextmanager
    def start_task(self, factory: TaskFactory[Any, Any]) -> Iterator[RunningTask]:
        """Build the task of `factory` on one worker, and yield it as a `RunningTask`."""
        request = create_build_request(factory)
        workers = [self.create_worker(request) for _ in range(self._worker_count)]
        # With a stack, a worker starts its process only when all running workers are busy.
        idle_workers: LifoQueue[Worker] = LifoQueue()
        for worker in reversed(workers):
            idle_workers.put(worker)

        def evaluate(chunk: Array) -> ChunkResult[Any]:
            worker = idle_workers.get()
            try:
                return worker.evaluate_chunk(chunk)
            finally:
                idle_workers.put(worker)

        # On exit: kill the processes, join the threads that waited on them, close the files.
        with ExitStack() as cleanup:
            for worker in workers:
                cleanup.callback(worker.close)
            threads = cleanup.enter_context(ThreadPoolExecutor(len(workers)))
            for worker in workers:
                cleanup.callback(worker.cancel)
            metadata = workers[0].build_task()
            yield RunningTask(lambda chunk: threads.submit(evaluate, chunk), len(workers), metadata)

    def close(self) -> None:
        """Kill the process that was started in advance, if no task has used it."""
        if self._spare_process:
            self._spare_process.close()
