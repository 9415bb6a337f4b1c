"""The safeguards of a package that is trained around one posterior."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from cobaya.model import Model

from tpm_stability.cobaya_adapter.model_inputs import compute_storable_input, get_source_parameters
from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import diff_settings, format_differences, normalize_value
from tpm_stability.common.types import Array
from tpm_stability.emulator.background_check import BackgroundCheck
from tpm_stability.emulator.consumers import name_consumers
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.model.quantities import Products
from tpm_stability.emulator.model.recorded_calls import compute_call_key, get_leaf_name, join_result
from tpm_stability.emulator.model.tabulated import TabulatedQuantity
from tpm_stability.emulator.predictor import PointOutcome
from tpm_stability.stability.verdicts import Verdict

_RETRAIN_HINT = (
    "Run 'tpm-emulate run' on this input with the real theory, and an output in the same "
    "directory: it reuses the solver results that still apply."
)
# These options affect no result, or differ between machines.
_IGNORED_OPTION_PATTERN = re.compile(
    r"""speed | version | stop_at_error | type | params | (in|out)put_params | aliases | renames
    | (python_|packages_)?path | package_install | ignore_obsolete""",
    re.VERBOSE,
)


def describe_components(block: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options in a ``theory`` or ``likelihood`` `block` that can affect its results."""
    return {
        name: {
            key: normalize_value(value)
            for key, value in (entry if isinstance(entry, Mapping) else {"external": entry}).items()
            if value is not None and not _IGNORED_OPTION_PATTERN.fullmatch(key)
        }
        for name, entry in block.items()
    }


class PosteriorPredictor:
    """A `PosteriorPackage` in a chain: checks of the chain's input, and of each point's support.

    It has the methods of `Predictor` that the Cobaya theory uses.

    Parameters
    ----------
    package : PosteriorPackage
        The emulator.
    solver : Mapping[str, object]
        The entries of the ``theory`` block that it replaces.
    accept_errors : bool
        Whether to serve a posterior for which the package was not validated.

    Attributes
    ----------
    package : PosteriorPackage
        Training replaces it between evaluations, by a package with the same layout.
    settings : dict[str, object]
        The chain's value of `PosteriorPackage.settings`, once `bind_model` has run.
    requests : set of str
        The chain's value of `PosteriorPackage.requests`.
    point_counts : collections.Counter[PointOutcome]
        The number of evaluated points with each outcome.
    """

    def __init__(
        self, package: PosteriorPackage, solver: Mapping[str, Any], accept_errors: bool
    ) -> None:
        self.package, self._solver, self._accept_errors = package, solver, accept_errors
        self.settings: dict[str, Any] = {}
        self.requests: set[str] = set()
        self.point_counts: Counter[PointOutcome] = Counter()
        self.solver_id = package.interface.solver_id
        self.accepted_input_names = package.interface.input_names
        self.available_derived_names = self.requested_derived_names = package.layout.derived_names
        self._check_count = 0
        self._pending_warnings: list[str] = []

    def bind_model(self, model: Model, theory_name: str) -> None:
        """Check a chain against the package, and load the solver if its verdicts are needed.

        Parameters
        ----------
        model : cobaya.model.Model
            The chain's model.
        theory_name : str
            The emulator's key in its ``theory`` block.

        Raises
        ------
        UserError
            If the chain's solver or its inputs differ, or without `accept_errors`, if the
            likelihoods or the priors differ or the package failed validation.
        """
        package, info = self.package, model.info()
        self._name_consumers = partial(name_consumers, model, providers=[model.theory[theory_name]])
        self._require_same_inputs(model)
        other_theories = {k: v for k, v in info["theory"].items() if k != theory_name}
        self.settings = {
            "solver": describe_components(self._solver),
            "theory": describe_components(other_theories),
            "likelihood": describe_components(info["likelihood"]),
            "prior": normalize_value(info.get("prior") or {}),
            "params": {
                name: normalize_value(entry.get("prior", entry.get("value")))
                for name, entry in info["params"].items()
                if name in model.parameterization.input_params()
            },
        }
        if package.settings:
            self._require_same_posterior()
        if package.support.stability:
            self._check = BackgroundCheck(model, self._solver, package.interface.input_names)

    def _require_same_inputs(self, model: Model) -> None:
        interface, defined_names = self.package.interface, model.parameterization.input_params()
        for name in (*interface.parameter_names, *interface.input_names):
            if name not in defined_names:
                raise UserError(f"The emulator needs '{name}'. Define it under params.")
        for name in interface.input_names:
            sources = get_source_parameters(model, name, interface.parameter_names)
            if unknown_names := sources - set(interface.parameter_names):
                raise UserError(
                    f"The chain varies '{min(unknown_names)}', and the emulator's only inputs are "
                    f"{', '.join(interface.parameter_names)}. {_RETRAIN_HINT}"
                )
        for reference in self.package.reference_inputs:
            inputs = {
                name: compute_storable_input(model, name, reference["parameters"])
                for name in interface.input_names
            }
            if differences := diff_settings(reference["inputs"], inputs):
                description = format_differences(differences, "the emulator", "this chain")
                raise UserError(f"At the same sampled values, {description}. {_RETRAIN_HINT}")

    def _require_same_posterior(self) -> None:
        stored = self.package.settings
        if differences := diff_settings(stored.get("solver", {}), self.settings["solver"]):
            description = format_differences(differences, "the emulator", "'solver'")
            raise UserError(f"{description}. {_RETRAIN_HINT}")
        if differences := diff_settings(stored, self.settings):
            description = format_differences(differences[:3], "the emulator", "this chain")
            message = f"The emulator was validated for another posterior: {description}."
        elif not self.package.is_validated:
            message = "The emulator has not passed validation."
        else:
            return
        if not self._accept_errors:
            raise UserError(f"{message} {_RETRAIN_HINT}")
        self._pending_warnings.append(f"{message} Check this chain with 'tpm-emulate verify'.")

    def require_fixed_value(self, name: str, value: Any) -> None:
        """Raise `UserError`, since the setting `name` = `value` belongs in ``solver``."""
        raise UserError(
            f"extra_args has {name}: {value}, and this emulator's settings are under 'solver'. "
            "Remove extra_args."
        )

    def pop_warnings(self) -> list[str]:
        """Return the warnings since the previous call, oldest first, for the caller to report."""
        messages, self._pending_warnings = self._pending_warnings, []
        return messages

    def request_quantity(self, name: str) -> TabulatedQuantity:
        """Return the quantity `name`, or raise `UserError` if it was not trained."""
        if name not in self.package.layout.quantities:
            raise UserError(f"The emulator was not trained for {name}. {_RETRAIN_HINT}")
        return self.package.layout.quantities[name]

    def request_derived(self, name: str) -> None:
        """Raise `UserError` if the derived parameter `name` was not trained."""
        if name not in self.available_derived_names:
            raise UserError(f"The emulator has no derived parameter '{name}'. {_RETRAIN_HINT}")

    def request_recorded(self, name: str, options: Any) -> None:
        """Raise `UserError` if the recorded requirement `name` had other `options` in training."""
        key = compute_call_key(name, [options], {})
        self.requests.add(key)
        if self.package.settings and key not in self.package.requests:
            raise UserError(
                f"{name} is requested with options for which the emulator was not trained. "
                f"{_RETRAIN_HINT}"
            )

    def replay_call(self, products: Products, name: str, /, *arguments: Any, **options: Any) -> Any:
        """Return what the getter of a recorded requirement would return.

        Parameters
        ----------
        products : dict[str, numpy.ndarray]
            The result of calling this instance at the current point.
        name : str
            The requirement.
        *arguments, **options
            The getter's arguments.

        Returns
        -------
        object
            A new copy of the result.

        Raises
        ------
        UserError
            If the getter was not called with these arguments in training.
        """
        key = compute_call_key(name, arguments, options)
        if key not in self.package.layout.calls:
            raise UserError(
                f"{self._name_consumers(name)} reads {name} with arguments for which the emulator "
                "was not trained. They must be the same at every point. Request it on a fixed "
                "grid, and interpolate in the likelihood."
            )
        leaves = (products[get_leaf_name(key, index)] for index in itertools.count())
        return join_result(self.package.layout.calls[key], leaves)

    def __call__(self, values: Mapping[str, Any]) -> Products | None:
        """Compute all quantities at one point of a chain.

        Parameters
        ----------
        values : Mapping[str, object]
            All of the chain's input parameters, including the dropped ones.

        Returns
        -------
        dict[str, numpy.ndarray] or None
            The quantities, or None if the real theory would reject the point.
        """
        point = np.array([values[name] for name in self.package.interface.parameter_names])
        outcome = self._classify_point(point, values)
        self.point_counts[outcome] += 1
        return self.package.predict_at(point, values) if outcome is PointOutcome.EMULATED else None

    def _classify_point(self, point: Array, values: Mapping[str, Any]) -> PointOutcome:
        support = self.package.support
        if support.failure and support.failure.compute_logits(point) <= 0:
            return PointOutcome.SOLVER_FAILED
        if support.stability:
            logit = float(support.stability.compute_logits(point))
            is_stable = logit > 0
            if abs(logit) < support.margin:
                self._check_count += 1
                is_stable = self._check(values).verdict == Verdict.STABLE
            if not is_stable:
                return PointOutcome.REJECTED_BY_BACKGROUND
        return PointOutcome.EMULATED

    def format_configuration(self) -> str:
        """Return a log message with the solver and the inputs."""
        names = ", ".join(self.package.interface.parameter_names)
        return f"Emulating {self.solver_id} around one posterior, as a function of {names}."

    def format_statistics(self) -> str:
        """Return a log message with the number of points that had each `PointOutcome`."""
        counts = self.point_counts
        return (
            f"Emulated {counts[PointOutcome.EMULATED]:,} points. Rejected "
            f"{counts[PointOutcome.REJECTED_BY_BACKGROUND]:,} for their background, after "
            f"{self._check_count:,} checks by the solver, and "
            f"{counts[PointOutcome.SOLVER_FAILED]:,} where the solver fails."
        )
