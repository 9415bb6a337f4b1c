"""The validation report: its content, and its two files."""

import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tpm_stability import __version__
from tpm_stability.cobaya_adapter.chain_files import Chain
from tpm_stability.emulator.model.posterior_package import Support
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.support_audit import MAX_REJECTED_WEIGHT, SupportAudit
from tpm_stability.emulator.posterior.validation import Validation
from tpm_stability.stability.verdicts import Verdict
from tpm_stability.storage.atomic_write import open_atomic

logger = logging.getLogger(__name__)

type Report = dict[str, Any]


@dataclass(frozen=True)
class PosteriorResult:
    """The outcome of `run_chain` or `verify_chain`.

    Attributes
    ----------
    output : pathlib.Path
        The chain's prefix, which GetDist loads.
    report_path : pathlib.Path
        The file ``OUTPUT.validation.json``.
    report : dict
        Its content.
    """

    output: Path
    report_path: Path
    report: Report


def describe_validation(validation: Validation | None, sampled_names: list[str]) -> Report:
    """Return the report's entries for `validation`, whose points have these `sampled_names`."""
    if validation is None or math.isinf(validation.error_std):
        null_keys = ("std", "std_interval", "mean")
        return {
            **{f"loglike_error_{key}": None for key in null_keys},
            **dict.fromkeys(("shift_bound_sigma", "reweighting", "tail_temperature")),
            "likelihoods": {},
            "derived_error_sigma": {},
            "points": [],
        }
    entries, interval = validation.posterior_points, validation.compute_std_interval()
    errors = {name: [entry.errors[name] for entry in entries] for name in entries[0].errors}
    return {
        "loglike_error_std": validation.error_std,
        "loglike_error_std_interval": interval,
        "loglike_error_mean": validation.errors.mean(),
        "shift_bound_sigma": interval[1],
        "likelihoods": {
            name: {"error_mean": np.mean(values), "error_std": np.std(values, ddof=1)}
            for name, values in errors.items()
        },
        "derived_error_sigma": validation.compute_derived_errors(),
        "reweighting": validation.reweight_points(sampled_names),
        "tail_temperature": validation.tail_temperature,
        "points": [
            {
                "kind": "tail" if entry.is_tail else "posterior",
                "parameters": dict(zip(sampled_names, entry.point.tolist(), strict=True)),
                "depth": entry.depth,
                "solver_loglike": entry.emulator_loglike + entry.error,
                "emulator_loglike": entry.emulator_loglike,
                "error": entry.error,
                "error_limit": validation.get_tail_limit(entry) if entry.is_tail else None,
                "errors": entry.errors,
            }
            for entry in validation.points
        ],
    }


def describe_support(
    solver: Solver,
    verdicts: list[int],
    support: Support | None,
    audit: SupportAudit,
    weights: tuple[float | None, float] | None,
) -> Report:
    """Return the report's entry ``support``.

    Parameters
    ----------
    solver : Solver
        The real model.
    verdicts : list of int
        The `Verdict` of each of its calls.
    support : Support or None
        The classifiers of a package from `run`.
    audit : SupportAudit
        The verdicts at points of the chain.
    weights : tuple[float, float] or None
        The `excluded_weight` and the `misclassified_weight` of a `SupportLearner`, if known.

    Returns
    -------
    dict
        The entry.
    """
    if not solver.has_check:
        method = "The theory has no cheap check, so the verdicts below are those of solver calls."
    elif support is None:
        method = "The verdicts below are those of the solver's background check."
    elif not support.stability:
        method = "The solver's background check rejected no point around the posterior."
    elif math.isinf(support.margin):
        method = "The chain ran the solver's background check at every point."
    else:
        method = "A classifier decided stability, and the background check did near its boundary."
    failure_count = sum(verdict in (Verdict.FAILED, Verdict.UNSTABLE) for verdict in verdicts)
    method += f" The solver rejected the point in {failure_count} of {len(verdicts)} calls."
    if support and support.failure:
        method += " A second classifier excluded that region."
    excluded_weight, misclassified_weight = weights or (None, None)
    if misclassified_weight:
        method += f" It misclassifies an estimated {misclassified_weight:.2%} of the posterior."
    return {
        "method": method,
        "checked_count": audit.checked_count,
        "rejected_weight": audit.rejected_weight,
        "rejected_weight_bound": audit.rejected_weight_bound,
        "excluded_weight": excluded_weight,
        "failure_misclassified_weight": misclassified_weight,
    }


def describe_solver_support(accepted_count: int, rejected_count: int) -> Report:
    """Bound the weight on the solver's failures, from the counts of posterior points."""
    audit = SupportAudit(accepted_count + rejected_count, rejected_count)
    return {"solver_rejected_weight_bound": audit.rejected_weight_bound}


def list_support_failures(solver: Solver, audit: SupportAudit) -> list[str]:
    """Return a sentence if `audit` does not bound the weight on rejected points."""
    if not solver.has_check or audit.rejected_weight_bound < MAX_REJECTED_WEIGHT:
        return []
    return [
        f"The theory rejects {audit.rejected_count} of {audit.checked_count} points of the chain, "
        f"and the limit is {MAX_REJECTED_WEIGHT:.1%} at 95% confidence: "
        f"{solver.last_message.rstrip('.')}."
    ]


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_report(
    paths: OutputPaths, solver: Solver, entries: Report, chain: Chain | None
) -> PosteriorResult:
    """Write the report as JSON and as a PDF, and log its warnings.

    Parameters
    ----------
    paths : OutputPaths
        Where to write.
    solver : Solver
        The real model.
    entries : dict
        The other entries. The report has passed if ``failures`` is empty.
    chain : Chain or None
        The samples for the triangle plot.

    Returns
    -------
    PosteriorResult
        The report.
    """
    from tpm_stability.emulator.posterior.report_plots import write_report_pdf

    header = {
        "format": "tpm_stability.validation",
        "format_version": 1,
        "written_by": f"tpm-stability {__version__}",
        "passed": not entries["failures"],
        "chain": str(paths.prefix),
        "solver": solver.metadata.interface.solver_id,
        "solver_call_count": solver.call_count,
        "crashed_call_count": solver.unknown_count,
        "background_check_count": len(solver.check_verdicts),
    }
    report = _convert_to_json(header | entries)
    write_report_pdf(report, chain, paths.report.with_suffix(".pdf"))
    with open_atomic(paths.report) as file:
        file.write(json.dumps(report, indent=1).encode())
    for message in report["warnings"]:
        logger.warning("%s", message)
    return PosteriorResult(paths.prefix, paths.report, report)


def format_summary(result: PosteriorResult) -> str:
    """Return the message for a `result` that has passed."""
    report = result.report
    low, high = report["loglike_error_std_interval"]
    return (
        f"Verified {result.output} with {report['solver_call_count']} solver calls. The error in "
        f"ln L has a standard deviation of {report['loglike_error_std']:.2g} (95%: {low:.2g} to "
        f"{high:.2g}), which bounds the shift of a sampled parameter's mean, in sigma. The "
        f"report is {result.report_path.with_suffix('.pdf')}."
    )
