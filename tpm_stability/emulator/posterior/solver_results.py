"""The result of one solver call, and its conversion to the emulator's fixed grids."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from tpm_stability.common.types import Array
from tpm_stability.emulator.model.posterior_package import OutputLayout
from tpm_stability.emulator.model.quantities import BackgroundFunction, Products
from tpm_stability.emulator.model.recorded_calls import Template
from tpm_stability.emulator.model.tabulated import TabulatedQuantity, find_grid_indices

# Each call also tabulates the expansion over this range, so that its result still applies after a
# BAO or supernova likelihood is added.
TABLE_Z_RANGE = (0.0, 5.0)
TABLE_PREFIX = "table/"
_MAX_SPLINE_DEGREE = 3


class SolverResult(NamedTuple):
    """The result at one point, as plain data. A result store holds it as a tuple.

    Attributes
    ----------
    verdict : int
        The value of a `Verdict`. STABLE means that the solver, or its check, accepted the point.
    message : str
        The reason for any other verdict.
    seconds : float
        The time spent in the emulated theories, in s.
    values : dict[str, object]
        All of the chain's input parameters, normalized.
    input_names : list of str
        Those that the solver read.
    arrays : dict[str, numpy.ndarray]
        The quantities, on the solver's own grids, and the tables named with `TABLE_PREFIX`.
    grids : dict[str, dict[str, numpy.ndarray]]
        The `TabulatedQuantity.grid` of each array that has one.
    solver_derived : dict[str, float]
        The solver's derived parameters.
    calls : dict[str, Template]
        As `OutputLayout.calls`.
    loglikes : dict[str, float]
        The log-likelihoods, as the chain's real model computes them.
    chain_derived : dict[str, float]
        The chain's derived parameters, likewise.
    likelihood_seconds : float
        The time spent in the other components, in s.
    """

    verdict: int
    message: str = ""
    seconds: float = 0.0
    values: dict[str, Any] = {}
    input_names: list[str] = []
    arrays: dict[str, Array] = {}
    grids: dict[str, dict[str, Array]] = {}
    solver_derived: dict[str, float] = {}
    calls: dict[str, Template] = {}
    loglikes: dict[str, float] = {}
    chain_derived: dict[str, float] = {}
    likelihood_seconds: float = 0.0


def build_layout(result: SolverResult, derived_names: list[str]) -> OutputLayout:
    """Take the emulator's outputs and grids from one `result`, with these `derived_names`."""
    quantities = {
        name: TabulatedQuantity(name, array.shape, result.grids.get(name, {}))
        for name, array in result.arrays.items()
        if not name.startswith(TABLE_PREFIX)
    }
    if derived_names:
        quantities["derived"] = TabulatedQuantity("derived", (len(derived_names),))
    return OutputLayout(quantities, tuple(derived_names), result.calls)


def convert_result(result: SolverResult, layout: OutputLayout) -> Products | None:
    """Put a result on the grids of a layout.

    Parameters
    ----------
    result : SolverResult
        A successful call, possibly one for other likelihoods.
    layout : OutputLayout
        The outputs that are needed.

    Returns
    -------
    dict[str, numpy.ndarray] or None
        Each quantity of `layout`, or None if `result` does not determine them all.
    """
    has_calls = all(result.calls.get(key) == template for key, template in layout.calls.items())
    if not (has_calls and result.solver_derived.keys() >= set(layout.derived_names)):
        return None
    products = {}
    for name, quantity in layout.quantities.items():
        if name == "derived":
            values = np.array([result.solver_derived[key] for key in layout.derived_names])
        else:
            values = _convert_array(result, quantity)
        if values is None or values.shape != quantity.shape:
            return None
        products[name] = values
    return products


def _convert_array(result: SolverResult, quantity: TabulatedQuantity) -> Any:
    name, grid = quantity.name, quantity.grid
    values = result.arrays.get(name)
    if values is not None and "k" in grid:
        return _interpolate_power(values, result.grids[name], grid)
    if values is not None and "l" in grid:
        return values[: len(grid["l"])]
    if "z" not in grid or "k" in grid:
        return values
    if values is not None:
        indices = find_grid_indices(result.grids[name]["z"], grid["z"])
        if indices is not None:
            return values[indices]
    table = result.arrays.get(TABLE_PREFIX + name)
    if table is None or grid["z"].max() > TABLE_Z_RANGE[1]:
        return None
    return BackgroundFunction(name, TABLE_Z_RANGE).build_redshift_interpolator(grid["z"])(table)


def _interpolate_power(
    power: Array, source: Mapping[str, Array], target: Mapping[str, Array]
) -> Array:
    """Interpolate P(z, k), since a solver's wavenumbers and CLASS's redshifts vary by point."""
    sign = np.sign(power.flat[0])
    is_logarithmic = bool(np.all(sign * power > 0))
    values = np.log(sign * power) if is_logarithmic else power
    for axis, (name, transform) in enumerate((("z", np.log1p), ("k", np.log))):
        if (indices := find_grid_indices(source[name], target[name])) is not None:
            values = values.take(indices, axis)
            continue
        order = np.argsort(source[name])
        nodes, points = transform(source[name][order]), transform(target[name])
        degree = min(_MAX_SPLINE_DEGREE, len(nodes) - 1)
        spline = make_interp_spline(nodes, values.take(order, axis), degree, axis=axis)
        # Beyond the last nodes, the spline is continued as a straight line.
        clipped = points.clip(nodes[0], nodes[-1])
        offsets = np.expand_dims(points - clipped, 1 - axis)
        values = spline(clipped) + spline(clipped, 1) * offsets
    return sign * np.exp(values) if is_logarithmic else values
