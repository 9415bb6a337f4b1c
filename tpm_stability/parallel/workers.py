"""The public choice of where a theory runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Self, cast

from tpm_stability.common.arguments import require_float, require_int
from tpm_stability.common.cli import (
    DEFAULT_TIMEOUT_SECONDS,
    MAX_TIMEOUT_SECONDS,
    MAX_WORKER_COUNT,
    MIN_TIMEOUT_SECONDS,
)
from tpm_stability.common.errors import UserError
from tpm_stability.parallel.backends import Backend, LocalBackend, SerialBackend
from tpm_stability.parallel.mpi import MpiBackend, open_mpi_backend
from tpm_stability.parallel.pool import Pool
from tpm_stability.parallel.task import TaskFactory


class Workers:
    """The processes that run a theory.

    Pass it as the argument `workers` of a function, which starts and stops the processes. It is
    also a reentrant context manager. With `mpi`, only rank 0 continues when it is entered, and the
    other ranks exit when rank 0 leaves it. So several calls in one MPI job need one ``with`` block
    around them.

    Parameters
    ----------
    count : int, optional
        The number of processes on this machine, up to 1,024. Each uses one thread. Default: the
        number of cores minus one.
    serial : bool
        Run the theory in this process instead, with no timeout or crash isolation.
    mpi : bool
        Use the ranks of `mpirun` instead.
    timeout : float
        The time limit for one point, in s.
    preload_module : str
        A module that the first process imports while the caller prepares the task.

    Raises
    ------
    UserError
        If an argument is out of range, or both `serial` and `mpi` are set.
    """

    def __init__(
        self,
        count: int | None = None,
        *,
        serial: bool = False,
        mpi: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        preload_module: str = "",
    ) -> None:
        if serial and mpi:
            raise UserError("serial=True and mpi=True exclude each other. Remove one.")
        if count is None:
            count = min(MAX_WORKER_COUNT, max(1, (os.process_cpu_count() or 1) - 1))
        self._count = require_int("The number of workers", count, 1, MAX_WORKER_COUNT)
        self._timeout = require_float("timeout", timeout, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
        self._serial, self._mpi, self._preload_module = serial, mpi, preload_module
        self._cleanup, self._depth = ExitStack(), 0

    @classmethod
    def from_argument(cls, workers: Workers | int | None) -> Workers:
        """Interpret the argument `workers` of a library function.

        Parameters
        ----------
        workers : Workers, int or None
            An instance, a number of local processes, or None for the default.

        Returns
        -------
        Workers
            The given instance, or a new one.
        """
        return workers if isinstance(workers, Workers) else cls(workers)

    @property
    def uses_mpi(self) -> bool:
        """Whether the workers are the ranks of an MPI job."""
        return self._mpi

    def __enter__(self) -> Self:
        """Start the first process, or under MPI, make the other ranks serve rank 0."""
        if not self._depth:
            self._backend = self._open_backend()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the processes, if this is the outermost block."""
        self._depth -= 1
        if not self._depth:
            self._cleanup.close()

    @contextmanager
    def open_pool[T, M](
        self, factory: TaskFactory[T, M], check_metadata: Callable[[M, M], None] | None = None
    ) -> Iterator[Pool[T, M]]:
        """Start one task, on processes that belong to it alone.

        Parameters
        ----------
        factory : TaskFactory
            Builds the task in each process.
        check_metadata : callable, optional
            Called with the first process's metadata and with that of each process that returns
            results. It raises if they must not be mixed, as after a rebuild of the solver.

        Yields
        ------
        Pool
            The pool, once the first process has built the task.
        """
        with self, self._backend.start_task(factory) as task:
            yield Pool(task.submit, task.worker_count, task.metadata, check_metadata)

    def run_on_all_ranks[T](self, function: Callable[[], T]) -> list[T]:
        """Call a function on every MPI rank at once, or without `mpi`, once in this process.

        It runs in each rank's own process, rank 0 included, with no timeout or crash isolation.
        Open pools remain usable afterwards.

        Parameters
        ----------
        function : callable
            It may communicate over ``MPI.COMM_WORLD``. If it then raises on one rank, it must also
            end on the others. The exception is raised here, once all ranks have ended.

        Returns
        -------
        list
            The return values, in the order of the ranks.
        """
        if not self._mpi:
            return [function()]
        with self:
            return cast(MpiBackend, self._backend).run_on_all_ranks(function)

    def _open_backend(self) -> Backend:
        if self._serial:
            return SerialBackend()
        if self._mpi:
            backend = open_mpi_backend(self._timeout, self._preload_module)
            return self._cleanup.enter_context(backend)
        local_backend = LocalBackend(self._count, self._timeout, self._preload_module)
        return self._cleanup.enter_context(closing(local_backend))
