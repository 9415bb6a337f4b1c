"""The quantities that can be emulated: one class for each kind, and a registry by name."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, override

import numpy as np

from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array, Interval
from tpm_stability.emulator.model.grids import (
    Modes,
    Multipoles,
    Wavenumbers,
    compute_redshift_matrix,
    compute_redshift_nodes,
)
from tpm_stability.storage.safe_load import FileFormatError
from tpm_stability.storage.structure import Nullable

# Values by quantity name, in `QuantitySpec.units`.
type Products = dict[str, Array]

# A quantity whose error on the test set exceeds this multiple of its target needs `accept_errors`.
MAX_ERROR_TO_TARGET_RATIO = 2
# For each field, its key in files, and the value stored for a class that does not have the field.
_STORED_FIELDS: dict[str, tuple[str, Any]] = {
    "name": ("name", None),
    "mode_range": ("mode_range", None),
    "max_computed_mode": ("reach", 0.0),
    "z_range": ("z_range", None),
    "parameter_names": ("names", []),
}
QUANTITY_SCHEMA = {
    "name": str,
    "mode_range": Nullable((int | float, int | float)),
    "reach": int | float,
    "z_range": Nullable((int | float, int | float)),
    "names": [str],
}
# Far above any prescription's limit. It stops a damaged file from requesting a huge grid.
_MAX_STORED_MODE = 1e6
# A redshift may be this far outside `z_range`, to allow for rounding.
_REDSHIFT_TOLERANCE = 1e-9


class ErrorMeasure(StrEnum):
    """The scale by which an absolute error is divided. ``validation.json`` stores the values."""

    FRACTION = "fraction"
    COSMIC_VARIANCE = "cosmic variance"
    COSMIC_VARIANCE_AND_NOISE = "cosmic variance and noise"


class QuantitySpec(NamedTuple):
    """The properties of a quantity that do not depend on its grid.

    Attributes
    ----------
    quantity_class : type
        The subclass of `Quantity`.
    target : float
        The accuracy target, in the class's `error_measure`.
    units : str
        The units and the convention, as files state them.
    is_positive : bool
        Whether valid values are positive, so that their logarithm can be fitted.
    amplitude_powers : tuple[int, int]
        The powers of As and of exp(-2 tau) to which the quantity is roughly proportional.
    is_distance : bool
        Whether the quantity is a distance, which is zero at z = 0.
    """

    quantity_class: type[Quantity]
    target: float
    units: str
    is_positive: bool = True
    amplitude_powers: tuple[int, int] = (0, 0)
    is_distance: bool = False


@dataclass(frozen=True)
class Quantity(ABC):
    """An entry of `QUANTITY_SPECS`, with the grid on which it is emulated.

    Attributes
    ----------
    name : str
        The key in `QUANTITY_SPECS`, such as ``"Cl/tt"``.
    mode_axis : str
        The variable of the last array axis: ``"l"``, ``"k"``, ``"z"``, or ``""`` for none.
    error_measure : ErrorMeasure
        The measure of errors and of the target.
    """

    name: str
    mode_axis: ClassVar[str]
    error_measure: ClassVar[ErrorMeasure] = ErrorMeasure.FRACTION

    @staticmethod
    def from_dict(content: Mapping[str, Any]) -> Quantity:
        """Build a quantity from its stored form.

        Parameters
        ----------
        content : Mapping[str, object]
            The result of `to_dict`. The caller has checked it against `QUANTITY_SCHEMA`.

        Returns
        -------
        Quantity
            An instance of the class that is registered for the name.

        Raises
        ------
        FileFormatError
            If the name is unknown, or the grid is invalid.
        """
        if (name := content["name"]) not in QUANTITY_SPECS:
            raise FileFormatError(f"it has the unknown quantity {name!r}")
        quantity_class = QUANTITY_SPECS[name].quantity_class
        stored = {
            field.name: content[_STORED_FIELDS[field.name][0]] for field in fields(quantity_class)
        }
        values: Any = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        quantity = quantity_class(**values)
        if None in values.values() or not quantity._has_valid_grid():
            raise FileFormatError(f"the grid of {name} is invalid")
        return quantity

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which has the same keys for every class."""
        values = {
            key: getattr(self, name, default) for name, (key, default) in _STORED_FIELDS.items()
        }
        return {
            key: list(value) if isinstance(value, list | tuple) else value
            for key, value in values.items()
        }

    @property
    def spec(self) -> QuantitySpec:
        """The entry of `QUANTITY_SPECS`."""
        return QUANTITY_SPECS[self.name]

    @property
    def file_stem(self) -> str:
        """The name, in a form that is valid in a file name."""
        return self.name.replace("/", "_")

    @cached_property
    def modes(self) -> Modes:
        """The grids in l or k. Only a `Spectrum` has them."""
        raise AttributeError(f"{self.name} is not a function of l or k, so it has no modes.")

    @cached_property
    def redshifts(self) -> Array:
        """The redshift nodes, of shape (n_z,). Only a `RedshiftFunction` has them."""
        raise AttributeError(f"{self.name} is not a function of z, so it has no redshifts.")

    @property
    @abstractmethod
    def computed_shape(self) -> tuple[int, ...]:
        """The shape of one sample, as the solver computes it."""

    @property
    def output_count(self) -> int:
        """The number of outputs of the quantity's surrogate."""
        return math.prod(self.computed_shape)

    @property
    def error_dependencies(self) -> set[str]:
        """The names of the quantities that the errors of this one need, including its own."""
        return {self.name}

    def get_grid_attributes(self) -> dict[str, Any]:
        """Return the coordinates of the computed values, as attributes for an HDF5 table."""
        return {}

    def select_served(self, computed: Array) -> Array:
        """Drop the modes that are computed only as a margin for rescaling.

        Parameters
        ----------
        computed : numpy.ndarray
            Shape (..., *computed_shape).

        Returns
        -------
        numpy.ndarray
            A view whose last axis has the served modes. Only a `Spectrum` is shortened.
        """
        return computed

    def is_error_acceptable(self, error: float) -> bool:
        """Return whether a quantity with this test `error` is served without `accept_errors`."""
        return error <= MAX_ERROR_TO_TARGET_RATIO * self.spec.target

    def format_error(self, error: float) -> str:
        """Format `error`, which is in the quantity's `error_measure`, as a percentage."""
        return f"{100 * error:.3g}%"

    def compute_error_scale(self, truth: Mapping[str, Array], noise: Mapping[str, Array]) -> Array:
        """Compute the divisor that converts absolute errors to the `error_measure`.

        Parameters
        ----------
        truth : Mapping[str, numpy.ndarray]
            The solver's values for each name in `error_dependencies`, of shape (n_samples, ...).
        noise : Mapping[str, numpy.ndarray]
            Noise spectra by name, from l = 2 and in the spectra's units. It may be empty.

        Returns
        -------
        numpy.ndarray
            The shape and the units of ``truth[name]``.
        """
        return self.compute_magnitude(truth)

    def compute_magnitude(self, truth: Mapping[str, Array]) -> Array:
        """Compute the divisor of fractional errors, which is nonzero where values change sign.

        Parameters
        ----------
        truth : Mapping[str, numpy.ndarray]
            The solver's values for each name in `error_dependencies`, of shape (n_samples, ...).

        Returns
        -------
        numpy.ndarray
            The shape and the units of ``truth[name]``: the absolute value, or the r.m.s. over the
            samples for an output that changes sign.
        """
        values = truth[self.name]
        has_one_sign = np.all(values > 0, axis=0) | np.all(values < 0, axis=0)
        rms = np.sqrt(np.mean(values**2, axis=0))
        return np.where(has_one_sign, np.abs(values), np.where(rms > 0, rms, 1))

    def describe_invalid_values(self, values: np.ndarray) -> str | None:
        """Detect values that no successful solver call returns.

        Parameters
        ----------
        values : numpy.ndarray
            The values of one sample, or of several along the first axis.

        Returns
        -------
        str or None
            The reason why they are invalid, or None if they are valid. A file of samples stores
            this text for each excluded point.
        """
        if not np.isfinite(values).all():
            return f"{self.name} is not finite"
        return self._describe_invalid_sign(values)

    def _describe_invalid_sign(self, values: np.ndarray) -> str | None:
        if self.spec.is_positive and np.any(values <= 0):
            return f"{self.name} is not positive"
        # A quantity that changes sign has its zeros between the modes, never exactly at a mode.
        return None if values.all() else f"{self.name} is zero"

    def _has_valid_grid(self) -> bool:
        return True


@dataclass(frozen=True)
class Spectrum(Quantity):
    """A function of l or k, whose acoustic peaks are aligned before it is fitted.

    Attributes
    ----------
    mode_range : tuple[float, float]
        The served range of l, or of k in 1/Mpc.
    max_computed_mode : float
        The highest mode that the solver computes. The margin allows the grid to be rescaled.
    acoustic_scale_parameter : str
        The derived parameter that sets the positions of the peaks.
    """

    mode_range: Interval
    max_computed_mode: float
    acoustic_scale_parameter: ClassVar[str]

    @property
    @override
    def output_count(self) -> int:
        return math.prod(self.computed_shape[:-1]) * len(self.modes.nodes)

    @override
    def select_served(self, computed: Array) -> Array:
        return computed[..., : len(self.modes.served)]

    @property
    def served_modes(self) -> Array:
        """The served multipoles, or the served wavenumbers in 1/Mpc."""
        return self.modes.served

    def require_max_mode(self, max_mode: float) -> None:
        """Check that the served range includes a requested mode.

        Parameters
        ----------
        max_mode : float
            The highest requested l, or k in 1/Mpc.

        Raises
        ------
        UserError
            If `max_mode` is above the served range.
        """
        if max_mode > (max_served := self.modes.served[-1]):
            raise UserError(
                f"{self.name} is needed up to {self.mode_axis} = {max_mode:g}, but the emulator "
                f"was trained up to {self.mode_axis} = {max_served:g}. Request a lower maximum, or "
                "extend that network's modes.range in the prescription and retrain."
            )

    @override
    def _has_valid_grid(self) -> bool:
        low, high = self.mode_range
        is_ordered = 0 < low < high <= self.max_computed_mode <= _MAX_STORED_MODE
        return is_ordered and super()._has_valid_grid()


@dataclass(frozen=True)
class RedshiftFunction(Quantity):
    """A function of z, tabulated at Chebyshev nodes in ln(1 + z).

    Attributes
    ----------
    z_range : tuple[float, float]
        The served range of z.
    redshift_count : int
        The number of nodes, n_z, so the interpolant has degree n_z - 1. The nodes are densest at
        the ends of the range, and are ``pi / (2 n_z)`` of the range of ln(1 + z) apart at its
        middle. Files do not record the count, so it is part of the file formats.
    """

    z_range: Interval
    mode_axis: ClassVar[str] = "z"
    redshift_count: ClassVar[int]

    @cached_property
    @override
    def redshifts(self) -> Array:
        return compute_redshift_nodes(self.z_range, self.redshift_count)

    @property
    @override
    def computed_shape(self) -> tuple[int, ...]:
        return (self.redshift_count,)

    @override
    def get_grid_attributes(self) -> dict[str, Any]:
        return {"z": self.redshifts}

    def build_redshift_interpolator(self, redshifts: Array) -> Callable[[Array], Array]:
        """Build the function that interpolates from the nodes to other redshifts.

        Parameters
        ----------
        redshifts : numpy.ndarray
            Shape (n,), within `z_range`.

        Returns
        -------
        callable
            From values of shape (n_z, ...) to values of shape (n, ...), in the same units. A
            positive quantity is interpolated in its logarithm.

        Raises
        ------
        UserError
            If a redshift is outside `z_range`.
        """
        low, high = self.z_range
        tolerance = _REDSHIFT_TOLERANCE
        outside = redshifts[~((redshifts >= low - tolerance) & (redshifts <= high + tolerance))]
        if len(outside):
            raise UserError(
                f"{self.name} is needed at z = {outside[-1]:g}, but the emulator was trained from "
                f"z = {low:g} to {high:g}. Extend that range in the prescription and retrain."
            )
        matrix = compute_redshift_matrix(self.z_range, self.redshift_count, redshifts)
        if not self.spec.is_positive:
            return lambda values: matrix @ values
        if self.spec.is_distance:
            # A distance divided by ln(1 + z) has a finite logarithm at z = 0.
            node_factors, factors = np.log1p(self.redshifts), np.log1p(redshifts)
            return lambda values: factors * np.exp(matrix @ np.log(values / node_factors))
        return lambda values: np.exp(matrix @ np.log(values))

    @override
    def _has_valid_grid(self) -> bool:
        return 0 <= self.z_range[0] < self.z_range[1] < math.inf and super()._has_valid_grid()


@dataclass(frozen=True)
class CmbSpectrum(Spectrum):
    """An angular power spectrum of the CMB or of its lensing potential, from l = 2."""

    mode_axis = "l"
    error_measure = ErrorMeasure.COSMIC_VARIANCE
    acoustic_scale_parameter = "thetastar"

    @cached_property
    @override
    def modes(self) -> Modes:
        return Multipoles(self.mode_range[1], self.max_computed_mode)

    @property
    @override
    def computed_shape(self) -> tuple[int, ...]:
        return self.modes.computed_grid.shape

    @property
    def auto_spectrum_names(self) -> tuple[str, str]:
        """The names of the auto-spectra of the two fields that this spectrum correlates."""
        return f"Cl/{self.name[-2] * 2}", f"Cl/{self.name[-1] * 2}"

    @property
    @override
    def error_dependencies(self) -> set[str]:
        return {self.name, *self.auto_spectrum_names}

    @override
    def format_error(self, error: float) -> str:
        return f"{super().format_error(error)} of cosmic variance"

    @override
    def compute_error_scale(self, truth: Mapping[str, Array], noise: Mapping[str, Array]) -> Array:
        """Compute sqrt((C_XX C_YY + C_XY^2) / (2 l + 1)), with `noise` added to auto-spectra."""
        mode_count = truth[self.name].shape[-1]
        auto_x, auto_y = (
            truth[name][..., :mode_count] + (noise[name][:mode_count] if name in noise else 0)
            for name in self.auto_spectrum_names
        )
        cross = auto_x if self.name in self.auto_spectrum_names else truth[self.name]
        multipoles = np.arange(2, mode_count + 2)
        return np.array(np.sqrt((auto_x * auto_y + cross**2) / (2 * multipoles + 1)))

    @override
    def compute_magnitude(self, truth: Mapping[str, Array]) -> Array:
        """Compute sqrt(C_XX C_YY), since a cross-spectrum passes through zero."""
        auto_x, auto_y = (truth[name] for name in self.auto_spectrum_names)
        return np.array(np.sqrt(auto_x * auto_y))

    @override
    def _has_valid_grid(self) -> bool:
        # Cubic interpolation needs four nodes, l = 2 to 5.
        return self.mode_range[0] == 2 and self.mode_range[1] >= 5 and super()._has_valid_grid()


@dataclass(frozen=True)
class MatterPower(RedshiftFunction, Spectrum):
    """A matter power spectrum or a ratio of two, of shape (n_z, n_k)."""

    mode_axis = "k"
    acoustic_scale_parameter = "rdrag"
    # Growth is smooth in ln(1 + z), and each node adds n_k outputs.
    redshift_count = 16

    @cached_property
    @override
    def modes(self) -> Modes:
        return Wavenumbers(*self.mode_range, self.max_computed_mode)

    @property
    @override
    def computed_shape(self) -> tuple[int, ...]:
        return self.redshift_count, len(self.modes.computed_grid)

    @override
    def get_grid_attributes(self) -> dict[str, Any]:
        return {"z": self.redshifts, "k": self.modes.computed_grid}


@dataclass(frozen=True)
class BackgroundFunction(RedshiftFunction):
    """A function of z that needs only the background, such as H(z) or a distance."""

    # The range can extend to recombination, 7 e-folds, and a node costs little to compute.
    redshift_count = 64


@dataclass(frozen=True)
class GrowthFunction(RedshiftFunction):
    """A function of z that needs the matter perturbations, such as sigma8(z)."""

    # As for `MatterPower`. The solver computes the transfer functions at each node.
    redshift_count = 16


@dataclass(frozen=True)
class DerivedParameters(Quantity):
    """Scalar outputs of the solver, in one array.

    Attributes
    ----------
    parameter_names : tuple of str
        The parameter of each element.
    """

    parameter_names: tuple[str, ...]
    mode_axis = ""

    @property
    @override
    def computed_shape(self) -> tuple[int, ...]:
        return (len(self.parameter_names),)

    @override
    def get_grid_attributes(self) -> dict[str, Any]:
        return {"names": self.parameter_names}

    @override
    def _describe_invalid_sign(self, values: np.ndarray) -> str | None:
        for index, name in enumerate(self.parameter_names):
            if name in ("sigma8", *ACOUSTIC_SCALE_PARAMETERS) and np.any(values[..., index] <= 0):
                return f"the derived parameter {name} is not positive"
        return None


ACOUSTIC_SCALE_PARAMETERS = (
    CmbSpectrum.acoustic_scale_parameter,
    MatterPower.acoustic_scale_parameter,
)
_CMB_UNITS = "l(l+1) C_l / 2 pi, of dT/T"
_POWER_UNITS = "Mpc^3, with k in 1/Mpc"
QUANTITY_SPECS = {
    "Cl/tt": QuantitySpec(CmbSpectrum, 0.05, _CMB_UNITS, amplitude_powers=(1, 1)),
    "Cl/te": QuantitySpec(
        CmbSpectrum, 0.05, _CMB_UNITS, amplitude_powers=(1, 1), is_positive=False
    ),
    "Cl/ee": QuantitySpec(CmbSpectrum, 0.05, _CMB_UNITS, amplitude_powers=(1, 1)),
    "Cl/bb": QuantitySpec(CmbSpectrum, 0.05, _CMB_UNITS, amplitude_powers=(2, 1)),
    "Cl/pp": QuantitySpec(CmbSpectrum, 0.05, "[l(l+1)]^2 C_l / 2 pi", amplitude_powers=(1, 0)),
    "Pk/lin": QuantitySpec(MatterPower, 2e-3, _POWER_UNITS, amplitude_powers=(1, 0)),
    "Pk/nonlin": QuantitySpec(MatterPower, 2e-3, _POWER_UNITS, amplitude_powers=(1, 0)),
    "Pk/nlboost": QuantitySpec(MatterPower, 2e-3, "non-linear over linear power"),
    "Hubble": QuantitySpec(BackgroundFunction, 2e-4, "km/s/Mpc"),
    "angular_diameter_distance": QuantitySpec(BackgroundFunction, 2e-4, "Mpc", is_distance=True),
    "comoving_radial_distance": QuantitySpec(BackgroundFunction, 2e-4, "Mpc", is_distance=True),
    "sigma8": QuantitySpec(GrowthFunction, 2e-4, "1"),
    "fsigma8": QuantitySpec(GrowthFunction, 2e-4, "1", is_positive=False),
    "derived": QuantitySpec(DerivedParameters, 2e-4, "as in CAMB"),
}
# From Cobaya's name of each function of z to its key above.
REDSHIFT_FUNCTION_NAMES = {
    "Hubble": "Hubble",
    "angular_diameter_distance": "angular_diameter_distance",
    "comoving_radial_distance": "comoving_radial_distance",
    "sigma8_z": "sigma8",
    "fsigma8": "fsigma8",
}


def get_power_name(nonlinear: bool, *variables: str) -> str:
    """Return the name of the linear or `nonlinear` power spectrum of a pair of `variables`."""
    suffix = () if variables == ("delta_tot", "delta_tot") else variables
    return "/".join(["Pk", "nonlin" if nonlinear else "lin", *suffix])


def normalize_spectrum_name(spectrum: str) -> str:
    """Return the stored spelling of a CMB `spectrum`: ``"te"`` for ``"et"``."""
    return "".join(sorted(spectrum, reverse=True))


def compute_raw_cl_factor(spectrum: str, multipoles: Array) -> Array:
    """Compute C_l over the stored value of a `spectrum` such as ``"tt"``, at `multipoles`."""
    exponent = 1 + spectrum.count("p") / 2
    return np.array(2 * np.pi / (multipoles * (multipoles + 1.0)) ** exponent)


def parse_quantities(entries: Mapping[str, Mapping[str, Any]]) -> dict[str, Quantity]:
    """Build the quantities that a file stores by name.

    Parameters
    ----------
    entries : Mapping[str, Mapping]
        Results of `Quantity.to_dict`, which the caller has checked against `QUANTITY_SCHEMA`.

    Returns
    -------
    dict[str, Quantity]
        The quantities, in the same order.

    Raises
    ------
    FileFormatError
        If `entries` is empty, an entry is invalid, or its key differs from its name.
    """
    if not entries:
        raise FileFormatError("it has no quantities")
    for name, entry in entries.items():
        if entry["name"] != name:
            raise FileFormatError(f"its quantity {name!r} has the name {entry['name']!r}")
    return {name: Quantity.from_dict(entry) for name, entry in entries.items()}
