"""The safeguards of every interface: whether to emulate a point, run the solver, or reject it."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tpm_stability.common.arguments import require_choice
from tpm_stability.common.bounds import format_bounds
from tpm_stability.common.errors import UserError, format_suggestion
from tpm_stability.common.settings import diff_settings, format_differences, normalize_value
from tpm_stability.common.types import PathLike
from tpm_stability.emulator.model.package import EmulatorPackage
from tpm_stability.emulator.model.package_files import read_package
from tpm_stability.emulator.model.quantities import (
    MAX_ERROR_TO_TARGET_RATIO,
    DerivedParameters,
    MatterPower,
    Products,
    Quantity,
)
from tpm_stability.emulator.model.setting_names import CANONICAL_SETTING_NAMES, resolve_setting_name

if TYPE_CHECKING:
    from tpm_stability.emulator.dataset.camb_solver import CambSolver

# These settings do not affect any result, so they may differ from the trained values.
_IGNORED_SETTINGS = ("feedback_level",)


class RejectedPointError(UserError):
    """The point has no prediction. In a chain, it has zero likelihood."""


class PointOutcome(StrEnum):
    """The keys of `Predictor.point_counts`. A SOLVER_FAILED point is also SENT_TO_SOLVER."""

    EMULATED = auto()
    SENT_TO_SOLVER = auto()
    SOLVER_FAILED = auto()
    REJECTED_OUT_OF_RANGE = auto()
    REJECTED_BY_BACKGROUND = auto()


class Predictor:
    """A package, with checks of range, stability and accuracy, and a fallback to the solver.

    A chain requests its quantities at start-up, and then calls the instance at each point.

    Parameters
    ----------
    package : str, os.PathLike or EmulatorPackage
        The directory that ``tpm-emulate train`` wrote, or its content.
    outside : {"code", "reject"}
        Whether a point outside the trained ranges is computed by the solver, or rejected.
    path : str or None
        The directory of the solver's build. None selects the installed `camb`.
    accept_errors : bool
        Whether to serve a quantity whose error on the test samples is above twice its target.
    lazy : bool
        If true and `path` is None, the solver is loaded at the first point that needs it.
        Otherwise it is loaded and verified here, if `path` is given or any point could need it.

    Attributes
    ----------
    package : EmulatorPackage
        The content of the package's files.
    point_counts : collections.Counter[PointOutcome]
        The number of evaluated points with each outcome.

    Raises
    ------
    UserError
        If `outside` is invalid, the package is missing, damaged or inconsistent, or the solver is
        missing or differs from the one that computed the samples.
    """

    def __init__(
        self,
        package: PathLike | EmulatorPackage,
        outside: str,
        path: str | None,
        accept_errors: bool,
        *,
        lazy: bool = False,
    ) -> None:
        self._rejects_outside = require_choice("outside", outside, ("code", "reject")) == "reject"
        self._solver_path, self._accept_errors = path, accept_errors
        if not isinstance(package, EmulatorPackage):
            package = read_package(package)
        self.package, self.solver_id = package, package.solver.solver_id
        self.point_counts: Counter[PointOutcome] = Counter()
        self._pending_warnings: list[str] = []
        self._requested_quantities: dict[str, Quantity] = {}
        self._accuracy_checked_names: set[str] = set()
        self._derived_columns: list[int] = []
        self._known_names = {*package.space.inputs, *package.solver.fixed_values}
        self._applies_nonlinear_boost = False
        self._verification_message = ""
        self._outside_message = (
            f"The point is outside the ranges: {format_bounds(package.space.ranges)}."
        )
        self._needs_solver_in_range = (
            package.solver.needs_background_check or len(package.failed_points) > 0
        )
        self._require_no_overridden_inputs()
        may_need_solver = self._needs_solver_in_range or not self._rejects_outside
        if path or (may_need_solver and not lazy):
            self._solver = self._load_solver()

    def _require_no_overridden_inputs(self) -> None:
        for name in self.package.solver.settings:
            if (canonical_name := self.resolve_name(name)) in self.package.space.inputs:
                raise UserError(
                    f"The setting '{name}' overrode the input '{canonical_name}' in this "
                    "emulator's samples. Remove it from the prescription, and generate and train "
                    "again."
                )

    @cached_property
    def _solver(self) -> CambSolver:
        return self._load_solver()

    def _load_solver(self) -> CambSolver:
        """Load the solver, and verify that it matches the one that computed the samples."""
        stored = self.package.solver
        requirement = f"This emulator needs {stored.solver_id}"
        hint = "Set 'path' to the directory of that build."
        if not (self._needs_solver_in_range or self._rejects_outside):
            requirement += " for points outside its ranges"
            hint = "Install it or give its 'path', or set 'outside' to 'reject'."
        if stored.is_custom_build and not self._solver_path:
            raise UserError(f"{requirement}. {hint}")
        try:
            from tpm_stability.emulator.dataset.camb_solver import CambSolver
            from tpm_stability.emulator.dataset.package_solver import verify_solver

            solver = CambSolver(self._solver_path, stored.settings, self.package.space)
        except (ImportError, UserError) as error:
            raise UserError(f"{requirement}. {str(error).rstrip('.')}. {hint}") from error
        if solver.solver_id != stored.solver_id:
            raise UserError(f"{requirement}, and found {solver.solver_id}. {hint}")
        if self.package.reference is None:
            self._pending_warnings.append(
                f"The package stores no results of {solver.solver_id}, so a change to that solver "
                "cannot be detected. Run 'tpm-emulate train' again on its samples to store some."
            )
        elif solver.source_hash != stored.source_hash:
            self._verification_message = verify_solver(
                solver, self.package.space, self.package.reference
            )
        return solver

    @property
    def accepted_input_names(self) -> list[str]:
        """Every input name that the solver accepts, so that none is silently ignored."""
        return [*self._known_names, *CANONICAL_SETTING_NAMES]

    @property
    def available_names(self) -> set[str]:
        """The trained quantities, and ``Pk/nonlin`` if it is ``Pk/lin`` times ``Pk/nlboost``."""
        quantities = [model.quantity for model in self.package.networks.values()]
        k_ranges = {q.name: q.mode_range for q in quantities if isinstance(q, MatterPower)}
        has_boost = "Pk/lin" in k_ranges and k_ranges["Pk/lin"] == k_ranges.get("Pk/nlboost")
        return {*self.package.networks, *(["Pk/nonlin"] if has_boost else [])}

    @property
    def available_derived_names(self) -> tuple[str, ...]:
        """The trained derived parameters."""
        model = self.package.networks.get("derived")
        return _get_parameter_names(model.quantity if model else None)

    @property
    def requested_derived_names(self) -> tuple[str, ...]:
        """The requested derived parameters, in the order of the product ``derived``."""
        return _get_parameter_names(self._requested_quantities.get("derived"))

    def pop_warnings(self) -> list[str]:
        """Return the warnings since the previous call, oldest first, for the caller to report."""
        messages, self._pending_warnings = self._pending_warnings, []
        return messages

    def request_quantity(self, name: str) -> Quantity:
        """Add a quantity to the products of later calls.

        Parameters
        ----------
        name : str
            One of `available_names`.

        Returns
        -------
        Quantity
            The quantity and its grid. If ``Pk/nonlin`` is computed from the boost, this is
            ``Pk/lin``, which has the same grid.

        Raises
        ------
        UserError
            If the quantity was not trained, or is too inaccurate.
        """
        if name == "Pk/nonlin" and name in self.available_names - self.package.networks.keys():
            self._applies_nonlinear_boost = True
            self.request_quantity("Pk/nlboost")
            return self.request_quantity("Pk/lin")
        quantity = self.require_quantity(name)
        if name not in self._requested_quantities:
            # Derived parameters are added one at a time, by `request_derived`.
            is_derived = isinstance(quantity, DerivedParameters)
            requested = DerivedParameters(name, ()) if is_derived else quantity
            self._requested_quantities[name] = requested
        return quantity

    def require_quantity(self, name: str) -> Quantity:
        """Check that a quantity can be served, without requesting it.

        Parameters
        ----------
        name : str
            A key of ``package.networks``.

        Returns
        -------
        Quantity
            The quantity and its grid.

        Raises
        ------
        UserError
            If the quantity was not trained, or if its test error is above twice its target and
            `accept_errors` is false.
        """
        if name not in self.package.networks:
            raise UserError(
                f"The emulator was not trained for {name}. It has "
                f"{', '.join(self.package.networks)}. Add a network to its prescription."
            )
        quantity = self.package.networks[name].quantity
        if name not in self._accuracy_checked_names:
            self._require_accuracy(quantity)
            self._accuracy_checked_names.add(name)
        return quantity

    def request_derived(self, name: str) -> None:
        """Append a parameter to the product ``derived`` of later calls, unless it is there already.

        Parameters
        ----------
        name : str
            One of `available_derived_names`.

        Raises
        ------
        UserError
            If the parameter was not trained, or the derived parameters are too inaccurate.
        """
        self.request_quantity("derived")
        available, requested = self.available_derived_names, self.requested_derived_names
        if name not in available:
            raise UserError(
                f"The emulator has no derived parameter '{name}'."
                f"{format_suggestion(name, available)} Add it to the prescription."
            )
        if name not in requested:
            self._requested_quantities["derived"] = DerivedParameters("derived", (*requested, name))
            self._derived_columns.append(available.index(name))

    def _require_accuracy(self, quantity: Quantity) -> None:
        error = self.package.training_summary.errors.get(quantity.name)
        if error is None:
            self._pending_warnings.append(f"The package records no error for {quantity.name}.")
            return
        message = (
            f"The emulator's {quantity.name} has a test error of {quantity.format_error(error)}, "
            f"and the target is {quantity.format_error(quantity.spec.target)}."
        )
        if not quantity.is_error_acceptable(error) and not self._accept_errors:
            raise UserError(
                f"{message} The limit is {MAX_ERROR_TO_TARGET_RATIO} times the target. Train it on "
                "more samples or narrower ranges, or set 'accept_errors' if your data are "
                "insensitive to this error."
            )
        if not error <= quantity.spec.target:
            self._pending_warnings.append(message)

    def resolve_name(self, name: str) -> str:
        """Return the package's spelling of `name`, an input or a setting that may be dotted."""
        return resolve_setting_name(name, self._known_names)

    def require_fixed_value(self, name: str, value: Any) -> None:
        """Check that a setting or a constant parameter has the value that the samples had.

        Parameters
        ----------
        name : str
            CAMB's name, in its plain or its dotted spelling.
        value : object
            The value in this run, in CAMB's units.

        Raises
        ------
        UserError
            If the values differ, or `name` is one of the emulator's inputs.
        """
        canonical_name = self.resolve_name(name)
        if canonical_name in self.package.space.inputs:
            raise UserError(
                f"'{canonical_name}' is an input of the emulator. Give it as a parameter."
            )
        trained = {name: self.package.solver.fixed_values.get(canonical_name)}
        differences = diff_settings(trained, {name: normalize_value(value)})
        if differences and name not in _IGNORED_SETTINGS:
            raise UserError(
                f"{format_differences(differences, 'the emulator', 'this run')}. Remove or change "
                "that setting, or train an emulator for it."
            )

    def __call__(self, inputs: Mapping[str, float]) -> Products | None:
        """Compute the requested quantities at one point of a chain.

        Parameters
        ----------
        inputs : Mapping[str, float]
            The value of each name in ``package.space.inputs``, in CAMB's units.

        Returns
        -------
        dict[str, numpy.ndarray] or None
            The quantities, as for `evaluate_point`, or None if the point has zero likelihood.
        """
        try:
            products = self.evaluate_point(
                inputs, self._requested_quantities, self._derived_columns
            )
        except RejectedPointError:
            return None
        if self._applies_nonlinear_boost:
            products["Pk/nonlin"] = products["Pk/lin"] * products["Pk/nlboost"]
        return products

    def evaluate_point(
        self,
        inputs: Mapping[str, float],
        quantities: Mapping[str, Quantity],
        derived_columns: list[int] | None = None,
    ) -> Products:
        """Compute quantities with the emulator where it is valid, and otherwise with the solver.

        The solver computes a point whose nearest sample failed, and a point outside the ranges
        unless `outside` is "reject".

        Parameters
        ----------
        inputs : Mapping[str, float]
            The value of each name in ``package.space.inputs``, in CAMB's units.
        quantities : Mapping[str, Quantity]
            Results of `require_quantity`, by name.
        derived_columns : list of int, optional
            If ``quantities["derived"]`` is a selection, its indices in `available_derived_names`.

        Returns
        -------
        dict[str, numpy.ndarray]
            Shape (lmax - 1,) for ``Cl/*``, from l = 2; (n_z, n_k) for ``Pk/*``; (n_z,) for
            functions of z; (n_derived,) for ``derived``. The units are `QuantitySpec.units`.

        Raises
        ------
        RejectedPointError
            If the point is outside the ranges and `outside` is "reject", the background check
            rejects it, or the solver fails at it.
        UserError
            If the solver is loaded lazily here, and is missing or has changed.
        """
        unit_point = self.package.invert_inputs(inputs)
        if unit_point is None and self._rejects_outside:
            self.point_counts[PointOutcome.REJECTED_OUT_OF_RANGE] += 1
            raise RejectedPointError(self._outside_message)
        if unit_point is None or self.package.is_nearest_sample_failed(unit_point):
            self.point_counts[PointOutcome.SENT_TO_SOLVER] += 1
            try:
                return self._compute_with_solver(inputs, list(quantities.values()))
            except RejectedPointError:
                self.point_counts[PointOutcome.SOLVER_FAILED] += 1
                raise
        if self.package.solver.needs_background_check and not self._passes_background_check(inputs):
            self.point_counts[PointOutcome.REJECTED_BY_BACKGROUND] += 1
            raise RejectedPointError(
                "The solver's background check rejects the point: it is unstable or invalid."
            )
        self.point_counts[PointOutcome.EMULATED] += 1
        products = self.package.predict_at(unit_point, inputs, quantities)
        if derived_columns:
            products["derived"] = products["derived"][derived_columns]
        return products

    def _passes_background_check(self, inputs: Mapping[str, float]) -> bool:
        solver = self._solver
        try:
            solver.check_background(inputs)
        except solver.error_types:
            return False
        return True

    def _compute_with_solver(
        self, inputs: Mapping[str, float], quantities: list[Quantity]
    ) -> Products:
        solver = self._solver
        try:
            solver.check_background(inputs)
            computed = solver.compute_quantities(inputs, quantities)
        except solver.error_types as error:
            raise RejectedPointError(f"The solver fails at the point: {error}") from error
        products = {q.name: q.select_served(computed[q.name]) for q in quantities}
        for quantity in quantities:
            if reason := quantity.describe_invalid_values(products[quantity.name]):
                raise RejectedPointError(f"The solver fails at the point: {reason}.")
        return products

    def format_configuration(self) -> str:
        """Return a log message with the solver, the ranges, the settings and any verification."""
        solver, ranges = self.package.solver, format_bounds(self.package.space.ranges)
        settings = ", ".join(f"{name} = {value}" for name, value in solver.settings.items())
        message = f"Emulating {solver.solver_id} in {ranges}, with {settings or 'its defaults'}."
        return f"{message} {self._verification_message}".rstrip()

    def format_statistics(self) -> str:
        """Return a log message with the number of points that had each `PointOutcome`."""
        counts = self.point_counts
        message = f"Emulated {counts[PointOutcome.EMULATED]:,} points"
        if self.package.solver.needs_background_check:
            count = counts[PointOutcome.REJECTED_BY_BACKGROUND]
            message += f", and the solver's background check rejected {count:,}"
        if count := counts[PointOutcome.SENT_TO_SOLVER]:
            message += (
                f". {count:,} were outside the ranges or near a failed sample, and were passed to "
                "the solver"
            )
        if count := counts[PointOutcome.SOLVER_FAILED]:
            message += f", which gave no valid result for {count:,}"
        if count := counts[PointOutcome.REJECTED_OUT_OF_RANGE]:
            ranges = format_bounds(self.package.space.ranges)
            message += f". {count:,} were rejected, so these ranges acted as a prior: {ranges}"
        return f"{message}."


def _get_parameter_names(quantity: Quantity | None) -> tuple[str, ...]:
    return quantity.parameter_names if isinstance(quantity, DerivedParameters) else ()
