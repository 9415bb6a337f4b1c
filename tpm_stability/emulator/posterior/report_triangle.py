"""The validation report's triangle plot."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from tpm_stability.cobaya_adapter.chain_files import Chain
from tpm_stability.common.errors import UserError
from tpm_stability.common.plot_style import STABLE, format_axis_label
from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.report_charts import (
    BAND_COLOR,
    POINT_STYLES,
    Report,
    select_points,
)
from tpm_stability.emulator.posterior.report_layout import TEXT_WIDTH, Document, shorten_text
from tpm_stability.stability.plots.posterior import capture_getdist_output, compute_overlay

_MAX_PARAMETER_COUNT = 10
_MIN_DENSITY_SAMPLE_COUNT = 100
_LABEL_MARGIN = 0.75
_INNER_COLOR = "#6CC5BB"


def add_triangle_plot(document: Document, report: Report, chain: Chain) -> None:
    """Plot the marginal densities of `chain`, with the validation points of `report`."""
    columns = {
        name: column
        for name, column in zip(chain.names, chain.values.T, strict=True)
        if np.isfinite(column).all() and np.ptp(column) > 0
    }
    columns = dict(itertools.islice(columns.items(), _MAX_PARAMETER_COUNT))
    densities = _compute_densities(list(columns.values()), chain.weights)
    size = min(1.8, (TEXT_WIDTH - _LABEL_MARGIN) / max(1, len(columns)))
    document.add_heading("Posterior", size * len(columns) + 1.7)
    names = list(columns)
    points = {
        kind: np.array(
            [list(map(point["parameters"].get, names)) for point in select_points(report, kind)],
            float,
        ).reshape(-1, len(names))
        for kind in (POINT_STYLES if names else ())
    }
    limits = [
        _compute_limits(column, chain.weights, [values[:, index] for values in points.values()])
        for index, column in enumerate(columns.values())
    ]
    labels = [format_axis_label(name, chain.labels.get(name)) for name in names]
    for x, y in itertools.combinations_with_replacement(range(len(names)), 2):
        axes = document.create_axes(_LABEL_MARGIN + x * size, y * size, size, size)
        axes.set_xlim(limits[x])
        if x != y:
            axes.set_ylim(limits[y])
            for kind, values in points.items():
                axes.plot(*values[:, [x, y]].T, ms=1.2 + size, mew=0.5, **POINT_STYLES[kind])
        if densities:
            _draw_density(axes, densities[x, y])
        elif x == y:
            axes.hist(columns[names[x]], weights=chain.weights, color=_INNER_COLOR)
        else:
            axes.plot(columns[names[x]], columns[names[y]], ".", color=_INNER_COLOR, zorder=1)
        _label_panel(
            axes, labels[x] if y == len(names) - 1 else "", labels[y] if x == 0 < y else "", size
        )
    if len(names) > 1:
        _draw_legend(document, report, has_densities=bool(densities))
    document.add_space(size * len(names) + 0.85 * bool(names))
    document.add_paragraph(_format_caption(chain, names, has_densities=bool(densities)))


def _compute_densities(columns: list[Array], weights: Array) -> dict[tuple[int, int], Any]:
    """Return GetDist's density for each pair of column indices, or none if it cannot."""
    from getdist import MCSamples

    if not columns or len(weights) < _MIN_DENSITY_SAMPLE_COUNT:
        return {}
    # GetDist restricts the characters in a name, so it receives the indices.
    names = list(map(str, range(len(columns))))
    with capture_getdist_output():
        samples = MCSamples(
            samples=np.column_stack(columns),
            weights=weights,
            names=names,
            ignore_rows=0,
            # The first-order boundary correction would double the number of convolutions.
            settings={"fine_bins_2D": 96, "boundary_correction_order": 0},
        )
    try:
        densities = compute_overlay(samples, names, 0).densities
    except UserError:
        return {}
    return {(int(x), int(y)): density for (x, y), density in densities.items()}


def _compute_limits(column: Array, weights: Array, points: list[Array]) -> tuple[float, float]:
    low, high = np.quantile(column, [0.001, 0.999], weights=weights, method="inverted_cdf")
    values = np.concatenate([[low, high] if low < high else column, *points])
    low, high = np.nanmin(values), np.nanmax(values)
    return low - 0.06 * (high - low), high + 0.06 * (high - low)


def _draw_density(axes: Axes, density: Any) -> None:
    if density.P.ndim == 1:
        axes.plot(density.x, density.P / density.P.max(), color=STABLE, linewidth=1.2)
        axes.set_ylim(0, 1.1)
        return
    levels = np.unique([*density.getContourLevels([0.68, 0.95]), 2 * density.P.max()])
    axes.contourf(density.x, density.y, density.P, levels, colors=[BAND_COLOR, _INNER_COLOR])


def _label_panel(axes: Axes, x_label: str, y_label: str, size: float) -> None:
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        if not label:
            axis.set_visible(False)
            continue
        axes.locator_params(axis="x" if axis is axes.xaxis else "y", nbins=3, prune="both")
        axis.set_major_formatter("{x:.6g}")
        is_mathtext = label.startswith("$")
        text = label if is_mathtext else shorten_text(label, round(17 * size))
        axis.set_label_text(text, size=min(10, 5 + 4 * size) if is_mathtext else 7)
        axis.set_tick_params(labelsize=6.5, length=2, pad=1.5)
    axes.tick_params(axis="x", labelrotation=90)
    axes.xaxis.set_label_coords(0.5, -0.52 / size)
    axes.yaxis.set_label_coords(-0.52 / size, 0.5)


def _draw_legend(document: Document, report: Report, *, has_densities: bool) -> None:
    entries = {"68%": _INNER_COLOR, "95%": BAND_COLOR} if has_densities else {"chain": _INNER_COLOR}
    handles = [
        *(Patch(color=color, label=label) for label, color in entries.items()),
        *(
            Line2D([], [], label=f"{kind} validation points", markersize=4, **style)
            for kind, style in POINT_STYLES.items()
            if select_points(report, kind)
        ),
    ]
    axes = document.create_axes(TEXT_WIDTH - 2, 0, 2, 1)
    axes.set_axis_off()
    axes.legend(handles=handles, loc="upper right", fontsize=8.5)


def _format_caption(chain: Chain, plotted_names: list[str], *, has_densities: bool) -> str:
    caption = (
        f"Marginal densities of {len(chain.weights):,} weighted samples, computed by GetDist."
        if has_densities
        else f"GetDist cannot estimate densities from these {len(chain.weights):,} samples."
    )
    if not set(plotted_names) <= set(chain.sampled_names):
        caption += " Validation points are drawn for the sampled parameters only."
    if omitted_names := [name for name in chain.names if name not in plotted_names]:
        caption += (
            f" The plot has at most {_MAX_PARAMETER_COUNT} parameters, and none that is constant "
            f"or not finite. Omitted: {', '.join(omitted_names)}."
        )
    return caption
