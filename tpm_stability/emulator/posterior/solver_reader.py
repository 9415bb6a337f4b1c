"""Which theories of a model are emulated, and reading of everything that the others need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase
from cobaya.theory import Theory

from tpm_stability.cobaya_adapter.builtin_solver import BuiltInSolver
from tpm_stability.cobaya_adapter.classy_component import is_classy
from tpm_stability.cobaya_adapter.internals import (
    get_component_order,
    get_requested_quantities,
)
from tpm_stability.cobaya_adapter.model_inputs import get_dependency_closure
from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array
from tpm_stability.emulator.consumers import find_consumers, name_consumers
from tpm_stability.emulator.model.quantities import (
    QUANTITY_SPECS,
    REDSHIFT_FUNCTION_NAMES,
    BackgroundFunction,
    compute_raw_cl_factor,
    get_power_name,
    normalize_spectrum_name,
)
from tpm_stability.emulator.model.recorded_calls import (
    Template,
    UnsupportedValueError,
    compute_call_key,
    get_leaf_name,
    split_result,
)
from tpm_stability.emulator.posterior.solver_results import TABLE_PREFIX, TABLE_Z_RANGE

# These are CAMB's own objects.
_OBJECT_REQUIREMENTS = ("CAMBdata", "CAMB_transfers")
_TABULATED_REQUIREMENTS = {"Cl", "Pk_grid", "Pk_interpolator", *REDSHIFT_FUNCTION_NAMES}
_TABLE_NAMES = [
    k for k, spec in QUANTITY_SPECS.items() if spec.quantity_class is BackgroundFunction
]
# Stored with the tables, since a likelihood of distances needs them.
_TABLE_DERIVED_NAMES = ("rdrag", "H0", "omegam")


def select_solvers(model: Model) -> list[Theory]:
    """Select the components to emulate.

    They are the Boltzmann solver, the theories that read its objects, and all that those depend
    on. Without a Boltzmann solver, they are all theories. Other theories run in the chain.

    Parameters
    ----------
    model : cobaya.model.Model
        The chain's real model.

    Returns
    -------
    list of cobaya.theory.Theory
        In the order in which they run.

    Raises
    ------
    UserError
        If a likelihood needs one of CAMB's objects, or a solver needs a likelihood.
    """
    theories = list(model.theory.values())
    selected = [entry for entry in theories if isinstance(entry, BoltzmannBase | BuiltInSolver)]
    for requirement in _OBJECT_REQUIREMENTS:
        for consumer in find_consumers(model, requirement):
            if consumer not in theories:
                raise UserError(
                    f"The likelihood {consumer.get_name()} requests {requirement}, which is an "
                    "object of CAMB and cannot be emulated. Make it request the quantities that it "
                    "reads, such as Cl or Pk_grid, or run this chain with cobaya-run."
                )
            selected.append(consumer)
    for solver in filter(lambda entry: isinstance(entry, CAMB), theories):
        if "CAMBdata" in get_requested_quantities(solver) and not find_consumers(model, "CAMBdata"):
            raise UserError(
                f"{name_consumers(model, 'CAMBdata', [solver])} requests CAMBdata in must_provide. "
                "To emulate a theory that reads it, request it in get_requirements."
            )
    closure = get_dependency_closure(model, selected or theories)
    for component in closure:
        if component not in theories:
            raise UserError(
                f"A theory depends on the likelihood {component.get_name()}, so it cannot be "
                "emulated. Compute that input in a theory or in params."
            )
    return [component for component in get_component_order(model) if component in closure]


class _RecordingProvider:
    """Passes each call of a getter to a theory, and reports its arguments and its result."""

    def __init__(self, name: str, provider: Any, record: Callable[[str, str, Any], None]) -> None:
        self._name, self._provider, self._record = name, provider, record

    def __getattr__(self, method_name: str) -> Any:
        method = getattr(self._provider, method_name)

        def call_getter(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            own_arguments = arguments[1:] if method_name == "get_result" else arguments
            self._record(self._name, compute_call_key(self._name, own_arguments, options), result)
            return result

        return call_getter


class SolverReader:
    """Collects the arrays and the derived parameters that a model's solvers provide.

    The spectra and the functions of z of `camb` and `classy` are read under their registered names.
    Any other requirement is recorded as the likelihoods call its getter.

    Parameters
    ----------
    model : cobaya.model.Model
        The chain's real model.
    solvers : list of cobaya.theory.Theory
        The result of `select_solvers`.

    Attributes
    ----------
    boltzmann_solver : cobaya.theories.cosmo.BoltzmannBase or None
        The model's `camb` or `classy`.
    requirement_names : list of str
        The requirements that are recorded.
    derived_names : list of str
        The derived parameters that the chain needs from the solvers.
    arrays, grids, derived, calls : dict
        Those of the latest point, as in `SolverResult`.
    """

    def __init__(self, model: Model, solvers: list[Theory]) -> None:
        self._model, self._solvers = model, solvers
        solver = next((c for c in solvers if isinstance(c, CAMB) or is_classy(c)), None)
        self.boltzmann_solver: Any = solver
        self._derived_providers = {name: c for c in solvers for name in c.output_params}
        self.requirement_names = []
        by_provider = {id(component.get_provider()): component for component in solvers}
        for name, provider in model.provider.requirement_providers.items():
            component = by_provider.get(id(provider))
            if not component or (component is solver and name in _TABULATED_REQUIREMENTS):
                continue
            if name in component.output_params or name in component.get_can_provide_params():
                self._derived_providers[name] = component
            elif name not in _OBJECT_REQUIREMENTS:
                self.requirement_names.append(name)
        self._requests = {}
        if solver:
            self._requests = {
                key: dict(options or {})
                for key, options in get_requested_quantities(solver).items()
            }
            self._table_redshifts = BackgroundFunction("Hubble", TABLE_Z_RANGE).redshifts
            tables = {name: {"z": self._table_redshifts} for name in _TABLE_NAMES}
            for key, options in get_requested_quantities(solver).items():
                # `classy` removes this option when it reads it, and needs it in every later call.
                if isinstance(key, tuple) and key[0] == "sigma_R":
                    options.setdefault("k_max", 0)
            solver.must_provide(**tables, **dict.fromkeys(_TABLE_DERIVED_NAMES))
        self.derived_names = sorted(
            {*self._derived_providers, *["TCMB"] * ("Cl" in self._requests)}
        )

    def read_solvers(self) -> str | None:
        """Read the solvers' current results, and return why they are invalid, if they are."""
        self.arrays: dict[str, Array] = {}
        self.grids: dict[str, dict[str, Array]] = {}
        self.calls: dict[str, Template] = {}
        self.derived = {
            name: self._read_derived(name, component)
            for name, component in self._derived_providers.items()
        }
        if not (solver := self.boltzmann_solver):
            return None
        self.derived = {
            name: solver.get_param(name) for name in _TABLE_DERIVED_NAMES
        } | self.derived
        for name in _TABLE_NAMES:
            self.arrays[TABLE_PREFIX + name] = getattr(solver, f"get_{name}")(self._table_redshifts)
        for key, options in self._requests.items():
            if key in REDSHIFT_FUNCTION_NAMES:
                values = getattr(solver, f"get_{key}")(options["z"])
                self._add_array(REDSHIFT_FUNCTION_NAMES[key], values, z=options["z"])
            elif isinstance(key, tuple) and key[0] == "Pk_grid":
                k, z, power = solver.get_Pk_grid(key[2:], nonlinear=key[1])
                self._add_array(get_power_name(*key[1:]), power, z=z, k=k)
        return self._read_cmb_spectra() if "Cl" in self._requests else None

    def _read_derived(self, name: str, component: Theory) -> float:
        outputs = component.current_derived or {}
        value = outputs[name] if name in outputs else component.get_provider().get_param(name)
        if (not isinstance(value, Real) and np.shape(value) != ()) or value is None:
            raise UserError(
                f"The derived parameter {name} is a {type(value).__name__}, and only a number can "
                "be emulated. Provide it as a quantity, with a getter."
            )
        return float(value)

    def _add_array(self, name: str, values: Any, **grid: Any) -> None:
        self.arrays[name] = np.array(values, float)
        self.grids[name] = {axis: np.array(nodes, float) for axis, nodes in grid.items()}

    def _read_cmb_spectra(self) -> str | None:
        solver = self.boltzmann_solver
        self.derived["TCMB"] = solver.get_param("T_cmb" if is_classy(solver) else "TCMB")
        for spectrum, values in solver.get_Cl(ell_factor=False, units="1").items():
            if len(spectrum) == 2:
                multipoles = np.arange(2.0, len(values))
                values = values[2:] / compute_raw_cl_factor(spectrum, multipoles)
                self._add_array(f"Cl/{normalize_spectrum_name(spectrum)}", values, l=multipoles)
        # EFTCAMB can return spectra that are all zero, with no error.
        for spectrum, lmax in self._requests["Cl"].items():
            name = f"Cl/{normalize_spectrum_name(spectrum)}"
            if lmax > 1 and name in self.arrays and not self.arrays[name].any():
                return f"{name} is zero"
        return None

    @contextmanager
    def record_calls(self) -> Iterator[None]:
        """Add the result of each getter in `requirement_names` that is called inside the block."""
        providers = self._model.provider.requirement_providers
        originals = {name: providers[name] for name in self.requirement_names}
        self._errors: list[UserError] = []
        providers |= {
            name: _RecordingProvider(name, provider, self._record_call)
            for name, provider in originals.items()
        }
        try:
            yield
        finally:
            providers |= originals
        # Cobaya would convert an exception in a getter to a rejected point.
        if self._errors:
            raise self._errors[0]

    def _record_call(self, requirement: str, key: str, result: Any) -> None:
        leaves: list[Array] = []
        try:
            self.calls[key] = split_result(result, leaves)
        except UnsupportedValueError as error:
            message = (
                f"{self.name_consumers(requirement)} reads {requirement}, which contains an "
                f"object of type {error}. Only numbers and arrays can be emulated. Provide it as "
                "arrays, or run this chain with cobaya-run."
            )
            self._errors.append(UserError(message))
        self.arrays |= {get_leaf_name(key, index): leaf for index, leaf in enumerate(leaves)}

    def name_consumers(self, requirement: str) -> str:
        """Return the names of the components that request `requirement`, for a message."""
        return name_consumers(self._model, requirement, self._solvers)
