"""The validation report as a PDF document."""

from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from tpm_stability import __version__
from tpm_stability.cobaya_adapter.chain_files import Chain
from tpm_stability.common.formatting import format_duration
from tpm_stability.common.plot_style import STABLE, UNSTABLE, use_plot_style
from tpm_stability.emulator.posterior.report_charts import (
    Report,
    add_derived_chart,
    add_history_chart,
    add_likelihood_chart,
    add_point_charts,
    add_shift_chart,
    format_number,
    select_points,
)
from tpm_stability.emulator.posterior.report_layout import Document, shorten_text
from tpm_stability.emulator.posterior.report_triangle import add_triangle_plot
from tpm_stability.storage.atomic_write import open_atomic

_WARNING_COLOR = "#9A5B00"


@use_plot_style()
def write_report_pdf(report: Report, chain: Chain | None, path: Path) -> None:
    """Write a validation report atomically, as a PDF document.

    Parameters
    ----------
    report : Mapping
        The content of ``OUTPUT.validation.json``.
    chain : Chain or None
        The samples for the triangle plot, which None omits.
    path : pathlib.Path
        The destination.

    Raises
    ------
    UserError
        If `path` is not writable.
    """
    pages = create_report_pages(report, chain)
    metadata = {"Title": f"Emulator validation: {report['chain']}"}
    with open_atomic(path) as file, PdfPages(file, metadata=metadata) as pdf:
        for page in pages:
            pdf.savefig(page)


@use_plot_style()
def create_report_pages(report: Report, chain: Chain | None) -> list[Figure]:
    """Lay out a validation report.

    Parameters
    ----------
    report, chain
        As for `write_report_pdf`.

    Returns
    -------
    list of matplotlib.figure.Figure
        The A4 pages.
    """
    document = Document()
    _add_verdict(document, report)
    document.add_heading("Key figures")
    document.add_table(_format_key_figures(report))
    _add_support(document, report["support"])
    document.add_heading("Method")
    document.add_paragraph(_format_method(report))
    for add_chart in (
        add_point_charts,
        add_likelihood_chart,
        add_shift_chart,
        add_derived_chart,
        add_history_chart,
    ):
        add_chart(document, report)
    if chain is not None:
        add_triangle_plot(document, report, chain)
    document.add_footers(
        f"{shorten_text(report['chain'], 60)}  |  {'PASSED' if report['passed'] else 'FAILED'}  |  "
        f"tpm-stability {__version__}"
    )
    return document.pages


def _add_verdict(document: Document, report: Report) -> None:
    document.add_heading("Validation of an emulated posterior", size=16)
    if report["passed"]:
        document.add_banner("PASSED: the emulator agrees with the solver", STABLE)
    else:
        document.add_banner("FAILED: this posterior is not verified", UNSTABLE)
    for failure in report["failures"]:
        document.add_paragraph(failure, "Failure", UNSTABLE)
    for warning in report["warnings"]:
        document.add_paragraph(warning, "Warning", _WARNING_COLOR)


def _format_key_figures(report: Report) -> list[tuple[str, str]]:
    error_std = format_number(report["loglike_error_std"])
    if interval := report["loglike_error_std_interval"]:
        error_std += f" (95% interval: {' to '.join(map(format_number, interval))})"
    bound = format_number(report["shift_bound_sigma"])
    if report["shift_bound_sigma"] is not None:
        bound += " posterior standard deviations"
    sample_size = format_number(None)
    if reweighting := report["reweighting"]:
        sample_size = (
            f"{reweighting['effective_sample_size']:.1f} "
            f"({reweighting['effective_sample_fraction']:.1%})"
        )
    point_counts = [f"{len(select_points(report, kind))} {kind}" for kind in ("posterior", "tail")]
    times = [f"{stage} {format_duration(seconds)}" for stage, seconds in report["seconds"].items()]
    return [
        ("Chain", report["chain"]),
        ("Solver", report["solver"]),
        ("Standard deviation of the error in ln L", error_std),
        ("Tolerance", format_number(report["tolerance"])),
        ("Mean error in ln L", format_number(report["loglike_error_mean"])),
        ("Bound on the shift of a sampled mean", bound),
        ("Effective sample size after reweighting", sample_size),
        ("Validation points", ", ".join(point_counts)),
        ("Solver calls", f"{report['solver_call_count']:,}"),
        ("Calls that crashed or timed out", f"{report.get('crashed_call_count', 0):,}"),
        ("Validation attempts", f"{report.get('validation_attempt_count', 1):,}"),
        ("Reused solver results", f"{report['reused_result_count']:,}"),
        ("Background checks", f"{report['background_check_count']:,}"),
        ("Run time since the last start", ", ".join(times) or format_number(None)),
    ]


def _add_support(document: Document, support: Report) -> None:
    document.add_heading("Support of the posterior")
    document.add_paragraph(support["method"])
    rows = [("Samples checked", f"{support['checked_count']:,}")]
    if support["checked_count"]:
        rejected, bound = (
            format_number(support[key], ".2%")
            for key in ("rejected_weight", "rejected_weight_bound")
        )
        rows.append(("Weight that the theory rejects", f"{rejected} (upper bound: {bound})"))
    solver_bound = format_number(support.get("solver_rejected_weight_bound"), ".0%")
    rows.append(("Upper bound from full solver calls alone", solver_bound))
    rows.append(("Weight wrongly excluded", format_number(support["excluded_weight"], ".2%")))
    document.add_table(rows)


def _format_method(report: Report) -> str:
    return (
        "The likelihoods are computed with the solver and with the emulator, at points that were "
        "not used in training. The error is the solver's ln L minus the emulator's. To first "
        "order, it shifts the mean of a parameter by their covariance. In units of the parameter's "
        "standard deviation, that is at most the standard deviation of the error over the "
        "posterior. The bound above is the upper end of its 95% interval. For a derived "
        "parameter, add its own error, whose unit is at least 1e-4 of its value. Posterior points "
        "cannot reveal a region that the emulator wrongly excludes, so tail points are drawn "
        f"at temperature {format_number(report['tail_temperature'])}, each with an error limit."
    )
