"""The validation report's charts of errors, shifts and training history."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from tpm_stability.common.plot_style import STABLE, UNKNOWN, UNSTABLE
from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.report_layout import TEXT_WIDTH, Document, shorten_text

type Report = Mapping[str, Any]

POINT_STYLES: dict[str, dict[str, Any]] = {
    "posterior": {"marker": "o", "color": "black", "linestyle": "none"},
    "tail": {"marker": "^", "color": UNKNOWN, "markerfacecolor": "none", "linestyle": "none"},
}
BAND_COLOR = "#CDEBE7"
_LABEL_SIZE = 8.5
_ROW_HEIGHT, _ROWS_PER_CHART = 0.17, 50


def format_number(value: float | None, format_spec: str = ".3g") -> str:
    """Format `value`, which is None if it was not measured."""
    return "not measured" if value is None else format(value, format_spec)


def select_points(report: Report, kind: str) -> list[Report]:
    """Return the validation points of one `kind`, "posterior" or "tail"."""
    return [point for point in report["points"] if point["kind"] == kind]


def add_point_charts(document: Document, report: Report) -> None:
    """Plot the solver's ln L against the emulator's, and their difference against the depth."""
    document.add_heading("Solver against emulator", 3.3 if report["points"] else 0.3)
    if not report["points"]:
        document.add_paragraph("No validation point was evaluated.")
        return
    _draw_loglikes(document.create_axes(0.65, 0.05, 2.2, 2.2), report)
    _draw_errors(document.create_axes(3.6, 0.05, TEXT_WIDTH - 3.6, 2.2), report)
    document.add_space(2.95)
    document.add_paragraph(
        "The depth is ln P of the median sample minus ln P of the point. The error axis is linear "
        "within twice the tolerance, and logarithmic beyond."
    )
    if invalid_count := np.sum(~np.isfinite(_get_column(report["points"], "error"))):
        document.add_paragraph(f"Points with no finite error, which are not drawn: {invalid_count}")


def add_likelihood_chart(document: Document, report: Report) -> None:
    """Plot the standard deviation of each likelihood's error."""
    for axes, entries in _iter_row_charts(
        document,
        "Error by likelihood",
        "The dashed line is the tolerance, which applies to the total. A constant error shifts no "
        "parameter.",
        report["likelihoods"],
        "standard deviation of the error in ln L",
    ):
        _draw_bars(axes, _get_column(entries, "error_std"))
        axes.axvline(report["tolerance"], color="black", linestyle="--", linewidth=0.8)
        _annotate_rows(
            document,
            [
                f"{format_number(entry['error_std'], '.2g')} "
                f"(mean {format_number(entry['error_mean'], '+.2g')})"
                for entry in entries
            ],
        )


def add_shift_chart(document: Document, report: Report) -> None:
    """Plot the shift of each parameter's mean after reweighting, with the bound on it."""
    bound = report["shift_bound_sigma"]
    for axes, entries in _iter_row_charts(
        document,
        "Shifts after reweighting",
        "The change of each mean when the validation points are reweighted to the solver's "
        "likelihood, with its statistical error. The band is the bound for a sampled parameter.",
        (report["reweighting"] or {}).get("shifts_sigma", {}),
        "shift / posterior standard deviation",
    ):
        values, errors = _get_column(entries, "value"), _get_column(entries, "error")
        if bound is not None:
            axes.axvspan(-bound, bound, color=BAND_COLOR)
        axes.axvline(0, color="0.5", linewidth=0.6)
        axes.errorbar(values, range(len(values)), xerr=errors, fmt="ko", ms=3, linewidth=0.9)
        _annotate_rows(
            document,
            [f"{value:+.3f} ± {error:.3f}" for value, error in zip(values, errors, strict=True)],
        )


def add_derived_chart(document: Document, report: Report) -> None:
    """Plot the error of each emulated derived parameter."""
    for axes, values in _iter_row_charts(
        document,
        "Errors of derived parameters",
        "The difference between the solver's value and the emulator's at the validation points.",
        report["derived_error_sigma"],
        "rms error / posterior standard deviation",
    ):
        _draw_bars(axes, np.array(values, float))
        _annotate_rows(document, [format_number(value, ".2g") for value in values])


def add_history_chart(document: Document, report: Report) -> None:
    """Plot the estimated error of each training round, if there is any."""
    rounds = [entry for entry in report["history"] if entry["estimated_error"] is not None]
    if not rounds:
        return
    document.add_heading("Training history", 2.4)
    document.add_paragraph("One point for each round. The dashed line is the tolerance.")
    axes = document.create_axes(0.75, 0.05, TEXT_WIDTH - 0.75, 1.6)
    errors = _get_column(rounds, "estimated_error")
    axes.plot(_get_column(rounds, "solver_call_count"), errors, "o-", color=STABLE, markersize=4)
    axes.axhline(report["tolerance"], color="black", linestyle="--", linewidth=0.8)
    if (errors > 0).all() and errors.max() > 10 * min(errors.min(), report["tolerance"]):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("solver calls", size=_LABEL_SIZE)
    axes.set_ylabel("estimated error in ln L", size=_LABEL_SIZE)
    document.add_space(2.15)


def _get_column(entries: Sequence[Report], key: str) -> Array:
    """Return one value of each entry, with NaN for any that is null or infinite."""
    values = np.array([entry[key] for entry in entries], float)
    return np.where(np.isfinite(values), values, np.nan)


def _draw_loglikes(axes: Axes, report: Report) -> None:
    for kind, style in POINT_STYLES.items():
        points = select_points(report, kind)
        columns = (_get_column(points, key) for key in ("emulator_loglike", "solver_loglike"))
        axes.plot(*columns, markersize=3.5, label=f"{kind} ({len(points)})", **style)
    limits = [*axes.get_xlim(), *axes.get_ylim()]
    limits = [min(limits), max(limits)]
    axes.plot(limits, limits, color="0.6", linewidth=0.7, zorder=1, label="equality")
    axes.set(xlim=limits, ylim=limits)
    axes.locator_params(nbins=4)
    axes.ticklabel_format(useOffset=False)
    axes.set_xlabel("emulator ln L", size=_LABEL_SIZE)
    axes.set_ylabel("solver ln L", size=_LABEL_SIZE)
    axes.legend(fontsize=7.5, loc="upper left", handlelength=1)


def _draw_errors(axes: Axes, report: Report) -> None:
    tolerance, mean = report["tolerance"], report["loglike_error_mean"] or 0.0
    axes.set_yscale("symlog", linthresh=2 * tolerance, subs=range(2, 10))
    axes.axhspan(-tolerance, tolerance, color=BAND_COLOR, label="± tolerance")
    for kind, style in POINT_STYLES.items():
        points = select_points(report, kind)
        errors = _get_column(points, "error") - mean
        axes.plot(_get_column(points, "depth"), errors, markersize=3.5, **style)
    points = select_points(report, "tail")
    depths, limits = _get_column(points, "depth"), _get_column(points, "error_limit")
    errors = _get_column(points, "error") - mean
    if points:
        axes.plot(depths, np.copysign(limits, errors), "_", color="0.4", label="tail limit")
    if (rows := abs(errors) > limits).any():
        axes.plot(depths[rows], errors[rows], "x", color=UNSTABLE, ms=8, label="over its limit")
    extent = max(2 * tolerance, *np.abs(axes.get_ylim()))
    decades = 10.0 ** np.arange(np.ceil(np.log10(3 * tolerance)), np.log10(extent))
    ticks = [tolerance, 2 * tolerance, *decades[:: 1 + len(decades) // 5]]
    axes.set_yticks([0, *ticks, *np.negative(ticks)])
    axes.set_ylim(-extent, extent)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("depth", size=_LABEL_SIZE)
    axes.set_ylabel("error in ln L, minus its mean", size=_LABEL_SIZE)
    axes.legend(
        fontsize=7.5, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.18), handlelength=1
    )


def _iter_row_charts(
    document: Document, title: str, caption: str, entries: Report, x_label: str
) -> Iterator[tuple[Axes, list[Any]]]:
    """Yield axes with one labeled row for each entry, and those entries, page by page."""
    for index, names in enumerate(itertools.batched(entries, _ROWS_PER_CHART, strict=False)):
        height = _ROW_HEIGHT * (len(names) + 1)
        document.add_heading(f"{title}, continued" if index else title, height + 0.95)
        document.add_paragraph(caption)
        axes = document.create_axes(2.4, 0, TEXT_WIDTH - 3.8, height)
        for row, name in enumerate(names):
            text = shorten_text(name, 38)
            document.draw_text(text, 2.33, _get_baseline(row), size=7.5, ha="right")
        axes.set(yticks=[], ylim=(len(names), -1))
        axes.locator_params(axis="x", nbins=6)
        axes.set_xlabel(x_label, size=_LABEL_SIZE)
        yield axes, [entries[name] for name in names]
        document.add_space(height + 0.5)


def _get_baseline(row: int) -> float:
    return _ROW_HEIGHT * (row + 1) + 0.035


def _annotate_rows(document: Document, texts: Sequence[str]) -> None:
    for row, text in enumerate(texts):
        document.draw_text(text, TEXT_WIDTH - 1.33, _get_baseline(row), size=7.5)


def _draw_bars(axes: Axes, values: Array) -> None:
    axes.barh(range(len(values)), np.where(np.isfinite(values), values, 0), 0.65, color=STABLE)
