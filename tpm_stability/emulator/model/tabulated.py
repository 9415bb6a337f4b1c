"""A quantity on the grid on which a chain's own likelihoods request it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import override

import numpy as np

from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array, Indices
from tpm_stability.emulator.model.quantities import QUANTITY_SPECS, Quantity, QuantitySpec

_RETRAIN_HINT = "Run 'tpm-emulate run' on a file with this likelihood and the real theory."


def find_grid_indices(grid: Array, values: Array) -> Indices | None:
    """Locate values on a grid, with the tolerance of Cobaya's own lookup of redshifts.

    Parameters
    ----------
    grid : numpy.ndarray
        Shape (n,), in any order.
    values : numpy.ndarray
        Shape (m,).

    Returns
    -------
    numpy.ndarray or None
        Shape (m,): the index of each value, or None if one is not on the grid.
    """
    order = np.argsort(grid)
    sorted_grid = grid[order]
    indices = order[np.searchsorted((sorted_grid[1:] + sorted_grid[:-1]) / 2, values)]
    return indices if np.allclose(grid[indices], values, rtol=1e-5, atol=1e-8) else None


@dataclass(frozen=True)
class TabulatedQuantity(Quantity):
    """An array that is emulated element by element.

    A name from `QUANTITY_SPECS` has that entry's units, and so has a longer one such as
    ``"Pk/lin/Weyl/Weyl"``. Any other array is stored as its theory returned it.

    Attributes
    ----------
    shape : tuple of int
        The shape of one sample.
    grid : dict[str, numpy.ndarray]
        The coordinates along each array axis: ``"l"``, ``"z"``, or ``"z"`` and ``"k"`` in 1/Mpc.
        It is empty for other arrays.
    """

    shape: tuple[int, ...]
    grid: Mapping[str, Array] = field(default_factory=dict, compare=False)
    mode_axis = ""

    @cached_property
    @override
    def spec(self) -> QuantitySpec:
        registered_name = "/".join(self.name.split("/")[:2])
        unregistered = QuantitySpec(type(self), 0, "as returned by the theory", is_positive=False)
        return QUANTITY_SPECS.get(registered_name, unregistered)

    @property
    @override
    def computed_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def served_modes(self) -> Array:
        """The multipoles, or the wavenumbers in 1/Mpc."""
        return self.grid["l" if "l" in self.grid else "k"]

    def require_max_mode(self, max_mode: float) -> None:
        """Raise `UserError` if `max_mode`, an l or a k in 1/Mpc, is beyond the grid."""
        # CLASS's last wavenumber can be slightly below the requested one.
        limit = self.served_modes[-1] * (1 if "l" in self.grid else 1.1)
        if max_mode > limit:
            raise UserError(
                f"{self.name} is needed up to {max_mode:g}, but the emulator was trained up to "
                f"{self.served_modes[-1]:g}. {_RETRAIN_HINT}"
            )

    def build_redshift_interpolator(self, redshifts: Array) -> Callable[[Array], Array]:
        """Build the function that selects some redshifts from a sample.

        Parameters
        ----------
        redshifts : numpy.ndarray
            Shape (n,).

        Returns
        -------
        callable
            From values of shape (n_z, ...) to values of shape (n, ...).

        Raises
        ------
        UserError
            If a redshift is not on the grid.
        """
        indices = find_grid_indices(self.grid["z"], redshifts)
        if indices is None:
            raise UserError(
                f"{self.name} is needed at redshifts at which the emulator was not trained. "
                f"{_RETRAIN_HINT}"
            )
        return lambda values: values[indices]
