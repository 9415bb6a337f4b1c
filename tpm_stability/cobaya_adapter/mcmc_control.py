"""Additions to one instance of Cobaya's `mcmc`: progress, Ctrl-C, and `max_samples` under MPI."""

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from cobaya import mpi
from cobaya.samplers.mcmc import MCMC

logger = logging.getLogger(__name__)

PROGRESS_INTERVAL_SECONDS = 30.0


def run_mcmc(sampler: MCMC) -> None:
    """Run a sampler. After an error or Ctrl-C, its file holds all samples accepted until then.

    Parameters
    ----------
    sampler : cobaya.samplers.mcmc.MCMC
        An initialized sampler. Under MPI, every rank calls this function with its own.
    """
    if mpi.is_main_process():
        _add_progress_log(sampler)
    if mpi.more_than_one_process():
        _make_sample_limit_collective(sampler)
    with _defer_interrupt(sampler):
        try:
            sampler.run()
        except Exception:
            sampler.collection.out_update()
            raise


def _add_progress_log(sampler: MCMC) -> None:
    get_new_sample, last_log_time = sampler.get_new_sample, time.monotonic()
    unit = f"samples in the first of {mpi.size()} chains" if mpi.size() > 1 else "samples"

    def log_and_sample() -> bool:
        nonlocal last_log_time
        if (now := time.monotonic()) - last_log_time >= PROGRESS_INTERVAL_SECONDS:
            last_log_time, rminus1 = now, sampler.Rminus1_last
            logger.info(
                "Chain: %d %s, R-1 %s (target %g)",
                sampler.n(),
                unit,
                f"= {rminus1:.3g}" if math.isfinite(rminus1) else "not yet known",
                sampler.Rminus1_stop,
            )
        return get_new_sample()

    sampler.get_new_sample = log_and_sample


def _make_sample_limit_collective(sampler: MCMC) -> None:
    """Continue all chains until each has `max_samples`, and stop them in the same collective call.

    Cobaya stops each rank separately, and deadlocks if another has started a convergence check.
    """
    max_samples = sampler.max_samples
    check_ready, check_convergence = (
        sampler.check_ready,
        sampler.check_convergence_and_learn_proposal,
    )

    def update_limit() -> bool:
        is_complete = min(mpi.allgather(sampler.n())) >= max_samples
        sampler.max_samples = 0 if is_complete else math.inf
        return is_complete

    def stop_or_check_convergence() -> None:
        if not update_limit():
            check_convergence()

    update_limit()
    sampler.check_ready = lambda: sampler.n() >= max_samples or check_ready()
    sampler.check_convergence_and_learn_proposal = stop_or_check_convergence


@contextmanager
def _defer_interrupt(sampler: MCMC) -> Iterator[None]:
    """Handle the first SIGINT between two steps, when no file is partly written."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    get_new_sample, is_pending = sampler.get_new_sample, False

    def record_interrupt(_number: int, _frame: FrameType | None) -> None:
        nonlocal is_pending
        is_pending = True
        signal.signal(signal.SIGINT, handler)

    def handle_pending_interrupt() -> None:
        nonlocal is_pending
        if is_pending:
            is_pending = False
            sampler.collection.out_update()
            handler(signal.SIGINT, None)

    def check_and_sample() -> bool:
        handle_pending_interrupt()
        return get_new_sample()

    sampler.get_new_sample = check_and_sample
    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    handle_pending_interrupt()
