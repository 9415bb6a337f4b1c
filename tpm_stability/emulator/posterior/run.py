"""From a chain's input file to a verified chain."""

import logging
from pathlib import Path

import numpy as np

from tpm_stability.cobaya_adapter.chain_files import find_chain_files, get_output_prefix
from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.common.arguments import require_float, require_int
from tpm_stability.common.errors import UserError, convert_to_user_error
from tpm_stability.common.types import PathLike
from tpm_stability.emulator.posterior import limits
from tpm_stability.emulator.posterior.chain_info import (
    build_emulated_info,
    build_solver_info,
    expand_defaults,
    find_components,
    read_chain_file,
)
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.dry_run import CostEstimate, estimate_cost
from tpm_stability.emulator.posterior.finished_run import read_finished_result
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.report import PosteriorResult, format_summary
from tpm_stability.emulator.posterior.sampler_input import read_sampler_options
from tpm_stability.emulator.posterior.solver import Solver, open_solver
from tpm_stability.emulator.posterior.staged_run import StagedRun
from tpm_stability.emulator.posterior.worker_context import open_workers
from tpm_stability.parallel.workers import Workers
from tpm_stability.storage.atomic_write import acquire_output_lock

logger = logging.getLogger(__name__)


def run_chain(
    path: PathLike,
    *,
    tolerance: float = limits.DEFAULT_TOLERANCE,
    max_calls: int = limits.DEFAULT_MAX_CALL_COUNT,
    resume: bool = False,
    workers: Workers | int | None = None,
) -> PosteriorResult:
    """Train an emulator at a chain's posterior, validate it, and run the chain on it.

    Parameters
    ----------
    path : str or os.PathLike
        A Cobaya input file. The `seed` of its sampler also seeds the training.
    tolerance : float
        The limit on the standard deviation of the error in ln L, from 0.001 to 1.
    max_calls : int
        The limit on solver calls, including validation and those before a `resume`.
    resume : bool
        Continue an interrupted or failed run. ``resume: true`` in the file does the same.
        If the run has finished with this input and within `tolerance`, its result is returned.
    workers : Workers, int or None
        Where the solver runs. Default: one process for each core.

    Returns
    -------
    PosteriorResult
        The chain's prefix and the report.

    Raises
    ------
    UserError
        If the input is invalid or cannot be emulated, a chain exists at its `output`, or the
        result cannot be verified.
    """
    tolerance = require_float("tolerance", tolerance, limits.MIN_TOLERANCE, limits.MAX_TOLERANCE)
    max_calls = require_int("max_calls", max_calls, 1, limits.MAX_CALL_COUNT)
    with open_workers(workers) as workers:
        info, paths = _read_input(Path(path).expanduser())
        seed = read_sampler_options(info).get("seed")
        with convert_to_user_error(f"The sampler's seed, {seed!r}, is not valid"):
            np.random.SeedSequence(seed)
        resume = bool(resume or info.get("resume"))
        with acquire_output_lock(paths.report):
            if existing_paths := find_chain_files(paths.prefix):
                if resume and (finished := read_finished_result(info, paths, tolerance)):
                    logger.info("This run has finished. %s", format_summary(finished))
                    return finished
                raise UserError(
                    f"{existing_paths[-1]} exists, and a chain is never overwritten or extended, "
                    "even with --resume or 'force'. Choose another 'output', or delete that chain."
                )
            with open_solver(build_solver_info(info), workers) as solver:
                solver.max_call_count = max_calls
                emulated_info = _build_input(info, solver, paths)
                run = StagedRun(emulated_info, solver, paths, tolerance, seed, resume)
                result = run.produce_chain(workers)
    logger.info("%s", format_summary(result))
    logger.info("For more chains or a best fit, use 'cobaya-run %s'.", paths.emulated_input)
    return result


def estimate_run_cost(path: PathLike, *, workers: Workers | int | None = None) -> CostEstimate:
    """Estimate the cost of `run_chain` from two solver calls, and write nothing.

    Parameters
    ----------
    path : str or os.PathLike
        A Cobaya input file.
    workers : Workers, int or None
        Where the solver runs. Default: one process for each core.

    Returns
    -------
    CostEstimate
        The cost, beside that of a plain chain and what a veto would save.

    Raises
    ------
    UserError
        If the input is invalid or cannot be emulated.
    """
    with open_workers(workers) as workers:
        info, paths = _read_input(Path(path).expanduser())
        read_sampler_options(info)
        with open_solver(build_solver_info(info), workers) as solver:
            defaults = expand_defaults(_build_input(info, solver, paths))
            prior = ChainPrior(defaults, solver.metadata.sampled_names)
            return estimate_cost(solver, prior, np.random.default_rng(0))


def _read_input(path: Path) -> tuple[Info, OutputPaths]:
    info = read_chain_file(path)
    if path.stem.endswith(".updated"):
        raise UserError(
            f"The name {path} selects the output of an existing chain, which is never overwritten. "
            "Copy the file to a name without '.updated', and set another 'output' in it."
        )
    if find_components(info["theory"], "Emulator"):
        raise UserError(
            f"The theory in {path} is already an emulator. Run it with cobaya-run, and check the "
            "chain with 'tpm-emulate verify'."
        )
    return info, OutputPaths(get_output_prefix(info, path))


def _build_input(info: Info, solver: Solver, paths: OutputPaths) -> Info:
    interface = solver.metadata.interface
    if len(names := interface.parameter_names) > limits.MAX_PARAMETER_COUNT:
        raise UserError(
            f"The theory depends on {len(names)} sampled parameters, and the limit is "
            f"{limits.MAX_PARAMETER_COUNT}. Move nuisance parameters to the likelihoods."
        )
    logger.info("Emulating %s as a function of %s.", interface.solver_id, ", ".join(names))
    return build_emulated_info(info, interface.theory_names, paths.package)
