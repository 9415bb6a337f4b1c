"""The training outputs, in groups that share a Gaussian process, as principal components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tpm_stability.common.types import Array, Mask
from tpm_stability.emulator.model.quantities import BackgroundFunction, Products
from tpm_stability.emulator.model.scaling import compute_amplitude_factor
from tpm_stability.emulator.model.tabulated import TabulatedQuantity

# A component is dropped if its r.m.s. per output is below this fraction of the outputs' size.
_MIN_COMPONENT_SIZE = 1e-9


@dataclass(frozen=True)
class EncodedGroup:
    """Some quantities at n points: ``components @ basis + mean`` is their fitted form.

    Attributes
    ----------
    quantities : list of TabulatedQuantity
        The quantities.
    log_mask, scales : numpy.ndarray
        As in `GroupModel`.
    mean : numpy.ndarray
        Shape (n_outputs,).
    basis : numpy.ndarray
        Shape (n_components, n_outputs), with orthonormal rows.
    components : numpy.ndarray
        Shape (n, n_components), in decreasing order of variance.
    """

    quantities: list[TabulatedQuantity]
    log_mask: Mask
    scales: Array
    mean: Array
    basis: Array
    components: Array


def split_quantities(quantities: Mapping[str, TabulatedQuantity]) -> list[list[TabulatedQuantity]]:
    """Group `quantities` that have a similar dependence on the parameters, and similar noise."""
    groups: dict[str, list[TabulatedQuantity]] = {}
    for name, quantity in quantities.items():
        is_background = quantity.spec.quantity_class is BackgroundFunction
        key = "background" if is_background else name.partition(" ")[0].partition("/")[0]
        groups.setdefault(key, []).append(quantity)
    return list(groups.values())


def encode_group(
    quantities: list[TabulatedQuantity],
    points: Array,
    products: Sequence[Products],
    amplitudes: Sequence[Mapping[str, Any]],
) -> EncodedGroup:
    """Remove the known amplitudes, take logarithms, and find the principal components.

    Parameters
    ----------
    quantities : list of TabulatedQuantity
        One group.
    points : numpy.ndarray
        Shape (n, d).
    products : sequence of dict
        The solver's values at each point.
    amplitudes : sequence of dict
        `SolverInterface.select_amplitudes` at each point.

    Returns
    -------
    EncodedGroup
        The group.
    """
    blocks, masks = [], []
    for quantity in quantities:
        factors = np.array([compute_amplitude_factor(quantity, entry) for entry in amplitudes])
        block = np.array([entry[quantity.name].ravel() for entry in products]) / factors[:, None]
        blocks.append(block)
        masks.append(_select_logarithms(quantity, points, block))
    values, log_mask = np.hstack(blocks), np.concatenate(masks)
    is_constant = np.all(values == values[0], axis=0)
    log_mask &= ~is_constant
    scales = np.where(is_constant, 1.0, np.median(np.abs(values), axis=0))
    scales = np.where(scales > 0, scales, np.abs(values).max(0))
    scales = np.where(log_mask, scales * np.sign(values[0]), scales)
    values /= scales
    np.log(values, out=values, where=log_mask)
    mean = np.where(is_constant, values[0], values.mean(0))
    vectors, sizes, basis = np.linalg.svd(values - mean, full_matrices=False)
    is_kept = sizes > _MIN_COMPONENT_SIZE * np.sqrt(len(values))
    basis = np.where(is_constant, 0.0, basis[is_kept])
    return EncodedGroup(quantities, log_mask, scales, mean, basis, (vectors * sizes)[:, is_kept])


def _select_logarithms(quantity: TabulatedQuantity, points: Array, values: Array) -> Mask:
    """Select the outputs of one sign, if they are positive or have a more linear log."""
    has_one_sign: Mask = np.all(values > 0, axis=0) | np.all(values < 0, axis=0)
    if quantity.spec.is_positive or not has_one_sign.any():
        return has_one_sign
    is_array = quantity.name != "derived"
    changes_sign = np.any(~has_one_sign & values.any(0)) or values.min() < 0 < values.max()
    if len(points) < points.shape[1] + 3 or (is_array and changes_sign):
        return np.zeros_like(has_one_sign)
    trend = np.column_stack(
        [np.ones(len(points)), (points - points.mean(0)) / (points.std(0) + 1e-12)]
    )
    projector = trend @ np.linalg.pinv(trend)
    sizes = np.abs(values[:, has_one_sign])
    linear_error, log_error = (
        np.sum((fit - sizes) ** 2, axis=0) / np.sum(sizes**2, axis=0)
        for fit in (projector @ sizes, np.exp(projector @ np.log(sizes)))
    )
    has_one_sign[has_one_sign] = (
        log_error.sum() < linear_error.sum() if is_array else log_error < linear_error
    )
    return has_one_sign
