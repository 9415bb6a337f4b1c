"""Running of an input's own sampler, in this process or on all ranks of an MPI job."""

import logging
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cobaya import mpi
from cobaya.input import update_info
from cobaya.model import Model
from cobaya.output import get_output
from cobaya.sampler import get_sampler
from cobaya.samplers.mcmc import MCMC
from cobaya.tools import recursive_update

from tpm_stability.cobaya_adapter.chain_files import find_sample_files, get_log_path
from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.cobaya_adapter.mcmc_control import run_mcmc
from tpm_stability.common.errors import UserError, format_exception_line
from tpm_stability.common.logs import PACKAGE_LOGGER
from tpm_stability.parallel.workers import Workers
from tpm_stability.storage.atomic_write import require_writable

_IGNORED_KEYS = ("output", "resume", "force", "debug", "test")


@dataclass(frozen=True)
class SamplerOutcome:
    """The state in which a sampler ended.

    Attributes
    ----------
    converged : bool or None
        Whether `mcmc` met its convergence criteria. None for other samplers.
    rminus1 : float or None
        The Gelman-Rubin R-1 of the means at the last convergence check, if there was one.
    chain_count : int
        The number of processes that ran the sampler. For `mcmc`, each wrote one chain.
    """

    converged: bool | None
    rminus1: float | None
    chain_count: int


def run_sampler(info: Info, prefix: Path, *, resume: bool, workers: Workers) -> SamplerOutcome:
    """Run the sampler of a Cobaya input, and write the same files as ``cobaya-run``.

    Cobaya's log is appended to ``PREFIX.log``. Under MPI, `mcmc` continues until every chain has
    `max_samples`, so the faster chains are longer.

    Parameters
    ----------
    info : dict
        The input, which is not modified. Its keys "output", "resume", "force", "debug" and "test"
        are ignored.
    prefix : pathlib.Path
        The output prefix.
    resume : bool
        Continue the chain at `prefix`, if there is one. `minimize` starts again.
    workers : Workers
        With `mpi`, every rank runs the sampler. Otherwise this process does.

    Returns
    -------
    SamplerOutcome
        The convergence state.

    Raises
    ------
    UserError
        If Cobaya or a component fails, or if `prefix` has samples and `resume` is False. If one
        rank fails while others are blocked in an MPI call, it prints the error and aborts the job.
    """
    info = read_yaml({key: value for key, value in info.items() if key not in _IGNORED_KEYS})
    if info.get("minimize") and "minimize" not in (info.get("sampler") or {}):
        info["sampler"] = {"minimize": None}
    if info.get("post") or not isinstance(info.get("sampler"), dict) or not info["sampler"]:
        raise UserError(
            "The input must have a 'sampler' block, such as 'sampler: {mcmc: null}', and no 'post' "
            "block."
        )
    if not resume and "minimize" not in info["sampler"] and (paths := find_sample_files(prefix)):
        raise UserError(f"{paths[0]} exists. Resume that chain, or choose another 'output'.")
    require_writable(get_log_path(prefix))
    outcome, *_ = workers.run_on_all_ranks(
        partial(_run_on_rank, info, prefix, resume=resume, use_mpi=workers.uses_mpi)
    )
    if outcome is None:
        raise UserError(f"The sampler failed on another MPI rank. See {get_log_path(prefix)}.")
    return outcome


def _run_on_rank(info: Info, prefix: Path, *, resume: bool, use_mpi: bool) -> SamplerOutcome | None:
    """Return None if another rank has failed, since that rank reports the error."""
    log_path = get_log_path(prefix)
    with _set_cobaya_mpi(enabled=use_mpi), _redirect_root_logger(log_path):
        try:
            with mpi.ProcessState("run"):
                return _build_and_run_sampler(info, prefix, resume=resume)
        except mpi.OtherProcessError:
            return None
        except Exception as error:  # the components are users' code, and can raise any type
            logging.getLogger("run").exception("The sampler failed.")
            if isinstance(error, UserError):
                raise
            raise UserError(_format_failure(error, log_path)) from error


def _build_and_run_sampler(info: Info, prefix: Path, *, resume: bool) -> SamplerOutcome:
    # `cobaya.run` does the same, but gives no access to the sampler before it runs.
    name = next(iter(info["sampler"]))
    output_options = (
        {"infix": "minimize", "force": resume} if name == "minimize" else {"resume": resume}
    )
    with ExitStack() as cleanup:
        output = cleanup.enter_context(get_output(prefix=str(prefix), **output_options))
        full_info = update_info(info)
        # This rejects a resumed chain whose model differs. `get_sampler` compares the sampler.
        output.check_and_dump_info(info, full_info, cache_old=True, ignore_blocks=["sampler"])
        model = Model(
            *map(full_info.get, ("params", "likelihood", "prior", "theory")),
            packages_path=info.get("packages_path"),
            timing=info.get("timing"),
            allow_renames=False,
            stop_at_error=info.get("stop_at_error", False),
        )
        cleanup.enter_context(model)
        sampler = get_sampler(full_info["sampler"], model, output, info.get("packages_path"))
        full_info = recursive_update(full_info, model.info()) | {"sampler": {name: sampler.info()}}
        output.check_and_dump_info(info, full_info, check_compatible=False)
        mpi.sync_processes()
        if not isinstance(sampler, MCMC):
            sampler.run()
            return SamplerOutcome(None, None, mpi.size())
        run_mcmc(sampler)
    rminus1 = float(sampler.Rminus1_last)
    return SamplerOutcome(
        bool(sampler.converged), rminus1 if math.isfinite(rminus1) else None, mpi.size()
    )


def _format_failure(error: BaseException, log_path: Path) -> str:
    return f"The sampler failed: {format_exception_line(error).rstrip('.')}. See {log_path}."


@contextmanager
def _set_cobaya_mpi(*, enabled: bool) -> Iterator[None]:
    """Override COBAYA_NOMPI, and the MPI state that Cobaya has cached."""
    was_disabled = mpi.is_disabled()
    mpi.set_mpi_disabled(not enabled)
    try:
        yield
    finally:
        if mpi.more_than_one_process():
            # Cobaya has replaced the serializer of mpi4py, which the pool uses too, with dill.
            mpi.get_mpi().pickle.__init__()
        mpi.set_mpi_disabled(was_disabled)


class _LogFileHandler(logging.FileHandler):
    """Also prints the error for which Cobaya aborts an MPI job, since no caller can report it."""

    def emit(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if record.levelno >= logging.CRITICAL and error and mpi.more_than_one_process():
            message = _format_failure(error, Path(self.baseFilename))
            sys.stderr.write(f"error: on MPI rank {mpi.rank()}: {message}\n")
            sys.stderr.flush()
        super().emit(record)


@contextmanager
def _redirect_root_logger(path: Path) -> Iterator[None]:
    """Send Cobaya's log to a file. The package's records still reach their current handlers."""
    root, package = logging.root, PACKAGE_LOGGER
    states = [(logger, logger.handlers, logger.level) for logger in (root, package)]
    excepthook = sys.excepthook
    with closing(_LogFileHandler(path, encoding="utf-8", delay=True)) as handler:
        rank = f"{mpi.rank()} : " if mpi.more_than_one_process() else ""
        handler.setFormatter(logging.Formatter(f"%(asctime)s [{rank}%(name)s] %(message)s"))
        handlers = [*package.handlers, *(root.handlers if package.propagate else ())]
        package.handlers = handlers or list(filter(None, [logging.lastResort]))
        package.setLevel(package.getEffectiveLevel())
        root.handlers = [handler]
        root.setLevel(logging.INFO)
        try:
            yield
        finally:
            sys.excepthook = excepthook  # a component that calls `get_model` replaces it
            for logger, previous_handlers, level in states:
                logger.handlers = previous_handlers
                logger.setLevel(level)
