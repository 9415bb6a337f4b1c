"""Nodes of EFTCAMB's quintic splines in x = ln a, and the settings that pass them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tpm_stability.common.types import Array

_SPLINE_MODEL = 10
# The increase of the spacing per unit of x, outside a dense range.
_SPACING_GROWTH_RATE = 0.15


class DenseRange(NamedTuple):
    """A range of x, and the spacing of the nodes in it."""

    centre: float
    half_width: float
    spacing: float


def compute_nodes(
    start: float, end: float, dense_ranges: Sequence[DenseRange], max_spacing: float, boost: float
) -> Array:
    """Compute ascending nodes whose spacing varies smoothly.

    Parameters
    ----------
    start, end : float
        The first and the last node.
    dense_ranges : sequence of DenseRange
        The ranges that need a smaller spacing than `max_spacing`.
    max_spacing : float
        The spacing far from them.
    boost : float
        A factor on the number of nodes.

    Returns
    -------
    numpy.ndarray
        Shape (n,).
    """
    min_spacing = min([max_spacing, *(entry.spacing for entry in dense_ranges)])
    x = np.linspace(start, end, math.ceil(5 * (end - start) / min_spacing))
    spacing = np.full_like(x, max_spacing)
    for centre, half_width, dense_spacing in dense_ranges:
        distance = np.maximum(np.abs(x - centre) - half_width, 0)
        spacing = np.minimum(spacing, dense_spacing + _SPACING_GROWTH_RATE * distance)
    counts = np.cumsum(boost * (x[1] - x[0]) / spacing)
    return np.interp(np.linspace(counts[0], counts[-1], math.ceil(counts[-1]) + 1), counts, x)


def encode_spline(name: str, nodes: Array, values: Array) -> dict[str, Any]:
    """Return the settings that make EFTCAMB's function `name` interpolate `values` at `nodes`."""
    settings: dict[str, Any] = {
        f"{name}model": _SPLINE_MODEL,
        f"{name}_Logx_Flag": True,
        f"{name}_Spline_Pixels": len(nodes),
    }
    for index, (a, value) in enumerate(zip(np.exp(nodes), values, strict=True), 1):
        settings |= {f"{name}x{index}": float(a), f"{name}v{index}": float(value)}
    return settings
