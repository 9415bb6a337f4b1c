"""The validation report of a chain that was run on an emulator."""

import logging
import re
import time
from pathlib import Path

import numpy as np

from tpm_stability.cobaya_adapter.chain_files import Chain, get_output_prefix, read_chain
from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.cobaya_adapter.internals import get_requested_quantities
from tpm_stability.common.arguments import require_float
from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import normalize_value
from tpm_stability.common.types import PathLike
from tpm_stability.emulator.cobaya_theory import Emulator
from tpm_stability.emulator.posterior import limits
from tpm_stability.emulator.posterior.chain_check import (
    MIN_CHAIN_LENGTH,
    draw_chain_rows,
    is_too_short,
    select_sampled,
    validate_chain,
)
from tpm_stability.emulator.posterior.chain_info import (
    build_solver_info,
    find_components,
    read_chain_file,
)
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.report import (
    PosteriorResult,
    describe_solver_support,
    describe_support,
    describe_validation,
    format_summary,
    list_support_failures,
    write_report,
)
from tpm_stability.emulator.posterior.solver import open_solver
from tpm_stability.emulator.posterior.support_audit import SupportAudit, audit_support
from tpm_stability.emulator.posterior.worker_context import open_workers
from tpm_stability.emulator.predictor import Predictor
from tpm_stability.parallel.workers import Workers
from tpm_stability.storage.atomic_write import acquire_output_lock, rename_to_backup

logger = logging.getLogger(__name__)

_RECOMPUTED_ROW_COUNT = 50
# A chain's files have 8 significant digits.
_RECOMPUTATION_TOLERANCE = 0.01
# Cobaya's `camb` fails with these settings unless such a quantity is requested.
_PERTURBATION_SETTING_PATTERN = re.compile(
    "lmax|kmax|k_per_logint|lens_|max_eta_k|k_eta_fac|nonlin"
)
_PERTURBATION_REQUEST_PATTERN = re.compile("^Cl$|Pk_grid|sigma8")


def verify_chain(
    path: PathLike,
    *,
    tolerance: float = limits.DEFAULT_TOLERANCE,
    workers: Workers | int | None = None,
) -> PosteriorResult:
    """Compare the emulator of a finished chain with its solver, and write the report.

    Parameters
    ----------
    path : str or os.PathLike
        A Cobaya input file. The chain at its `output` is verified, with the input that it records.
    tolerance : float
        The limit on the standard deviation of the error in ln L, from 0.001 to 1.
    workers : Workers, int or None
        Where the solver runs. Default: one process for each core.

    Returns
    -------
    PosteriorResult
        The report. An earlier one is renamed to a backup.

    Raises
    ------
    UserError
        If there is no chain on an emulator, its package has changed, or it fails validation. The
        report of a failed validation is written first.
    """
    tolerance = require_float("tolerance", tolerance, limits.MIN_TOLERANCE, limits.MAX_TOLERANCE)
    with open_workers(workers) as workers:
        path, start_time = Path(path).expanduser(), time.monotonic()
        paths = OutputPaths(get_output_prefix(read_chain_file(path), path))
        chain, info = _read_emulated_chain(paths.prefix)
        model = EmulatedModel(info, chain.sampled_names)
        # Unseeded, so that a second verification is independent of the first.
        rng = np.random.default_rng()
        rows = draw_chain_rows(chain, rng)
        _require_same_emulator(model, chain, rows[:_RECOMPUTED_ROW_COUNT], paths.prefix)
        theories = {k: v for k, v in info["theory"].items() if k != model.theory.get_name()}
        solver_info = build_solver_info(
            info | {"theory": _describe_solver(model.theory) | theories}
        )
        with acquire_output_lock(paths.report), open_solver(solver_info, workers) as solver:
            names = solver.metadata.sampled_names
            model.set_sampled_names(names)
            points = select_sampled(chain, names)[rows]
            validation = validate_chain(solver, model, points, tolerance, rng)
            rejected_count = len(validation.rejection_messages)
            audit = SupportAudit(len(validation.errors) + rejected_count, rejected_count)
            if solver.has_check:
                audit = audit_support(solver, points, rng)
            verdicts = [result.verdict for result in solver.results]
            entries = {
                "failures": validation.list_failures() + list_support_failures(solver, audit),
                "warnings": _list_sampler_warnings(paths) + validation.list_warnings(),
                "tolerance": tolerance,
                "reused_result_count": 0,
                **describe_validation(validation, names),
                "support": describe_support(solver, verdicts, None, audit, None)
                | describe_solver_support(len(validation.errors), rejected_count),
                "history": [],
                "seconds": {"checks": round(time.monotonic() - start_time)},
            }
            for report_path in (paths.report, paths.report.with_suffix(".pdf")):
                rename_to_backup(report_path)
            result = write_report(paths, solver, entries, chain)
    if failures := result.report["failures"]:
        raise UserError(
            f"The chain {paths.prefix} failed validation. {' '.join(failures)} Do not use it: run "
            f"'tpm-emulate run' on the input with the real theory. The report is {paths.report}."
        )
    logger.info("%s", format_summary(result))
    return result


def _read_emulated_chain(prefix: Path) -> tuple[Chain, Info]:
    if (chain := read_chain(prefix)) is None:
        raise UserError(f"{prefix} has no samples of a posterior. Give the input of a chain.")
    info = read_chain_file(Path(f"{prefix}.input.yaml"))
    if len(find_components(info["theory"], "Emulator")) != 1:
        raise UserError(
            f"The chain {prefix} was not run on tpm_stability.emulator.Emulator, so there is "
            "nothing to verify. Check 'output'."
        )
    if is_too_short(chain.values):
        raise UserError(
            f"The chain {prefix} has under {MIN_CHAIN_LENGTH} distinct samples after its burn-in, "
            "which is too few to validate. Run it for longer."
        )
    return chain, info


def _list_sampler_warnings(paths: OutputPaths) -> list[str]:
    """Return a sentence if the checkpoint of `mcmc` says that it has not converged."""
    path = Path(f"{paths.prefix}.checkpoint")
    state = read_yaml(path).get("sampler", {}).get("mcmc", {}) if path.exists() else {}
    if state.get("converged", True):
        return []
    return [
        "The sampler has not converged. The emulator is verified only where the chain has been."
    ]


def _require_same_emulator(
    model: EmulatedModel, chain: Chain, rows: np.ndarray, prefix: Path
) -> None:
    points = select_sampled(chain, chain.sampled_names)[rows]
    loglikes = np.array([sum(model.evaluate_point(point)[0].values()) for point in points])
    differences = np.abs(loglikes - chain.loglikes[rows]) - 1e-7 * np.abs(chain.loglikes[rows])
    # Rounding can move a point across a step of a tabulated likelihood.
    if not (difference := np.median(differences)) < _RECOMPUTATION_TOLERANCE:
        raise UserError(
            f"The likelihoods that {prefix} stores differ by {difference:.3g} from those of its "
            f"input today, so {model.theory.package} or the data have changed. Restore them, or "
            "run the chain again."
        )


def _describe_solver(theory: Emulator) -> Info:
    """Return the entries of the ``theory`` block that `theory` emulates."""
    if not isinstance(predictor := theory.predictor, Predictor):
        return dict(theory.solver or {})
    solver = predictor.package.solver
    if solver.is_custom_build and not theory.path:
        raise UserError(f"Verification needs {solver.solver_id}. Set the emulator's 'path' to it.")
    chain_names = {predictor.resolve_name(theory.translate_param(n)) for n in theory.input_params}
    requests = [*get_requested_quantities(theory), *theory.output_params]
    has_perturbations = any(_PERTURBATION_REQUEST_PATTERN.search(str(key)) for key in requests)
    extra_args = {
        name: value
        for name, value in solver.settings.items()
        if predictor.resolve_name(name) not in chain_names
        and (has_perturbations or not _PERTURBATION_SETTING_PATTERN.match(name))
    }
    options = {"path": theory.path or "global", "ignore_obsolete": True, "extra_args": extra_args}
    if normalize_value(extra_args.get("EFTflag")):
        options["requires"] = [n for n in theory.input_params if n not in theory.renames]
    return {"camb": options}
