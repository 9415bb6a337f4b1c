"""A Cobaya theory that replaces a solver with a trained emulator."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cobaya.conventions import Const
from cobaya.log import LoggedError
from cobaya.theories.camb import CAMB
from cobaya.theories.cosmo import BoltzmannBase

from tpm_stability.cobaya_adapter.internals import get_cmb_unit_factor, get_requested_quantities
from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array
from tpm_stability.emulator.model.package_files import read_any_package
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.model.quantities import (
    QUANTITY_SPECS,
    REDSHIFT_FUNCTION_NAMES,
    CmbSpectrum,
    MatterPower,
    RedshiftFunction,
    compute_raw_cl_factor,
    get_power_name,
    normalize_spectrum_name,
)
from tpm_stability.emulator.model.tabulated import TabulatedQuantity
from tpm_stability.emulator.posterior_predictor import PosteriorPredictor
from tpm_stability.emulator.predictor import PointOutcome, Predictor
from tpm_stability.emulator.solver_defaults import find_function_defaults

type _Interpolator = Callable[[Array], Array]

_UNSUPPORTED_MESSAGE = "This emulator cannot provide {}. Use 'tpm-emulate run' or camb for that."
# The cache is bounded because a likelihood may request different redshifts at each step.
_MAX_CACHED_INTERPOLATOR_COUNT = 1000


class _PowerRequest(NamedTuple):
    """A requested ``Pk_grid``: the product's name, k in 1/Mpc, z, and the interpolator to z."""

    name: str
    wavenumbers: Array
    redshifts: Array
    interpolate: _Interpolator


class Emulator(BoltzmannBase):
    """Spectra, distances and derived parameters from a package made by `tpm-emulate`."""

    package: str | None
    outside: str
    accept_errors: bool
    solver: dict[str, Any] | None
    predictor: Predictor | PosteriorPredictor
    _at_resume_prefer_new = ["version", "solver"]
    renames = CAMB.get_defaults()["renames"]

    @classmethod
    def get_modified_defaults(
        cls, defaults: dict[str, Any], input_options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Add the functions that the classes under ``input_options["solver"]`` declare."""
        solver = (input_options or {}).get("solver")
        return defaults | (find_function_defaults(solver) if isinstance(solver, Mapping) else {})

    @contextmanager
    def _convert_to_logged_error(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise LoggedError(self.log, "%s", str(error)) from error

    def set_logger(self, lowercase: bool = True, name: str | None = None) -> None:
        """Log as "emulator", since the class's full name is under this package's own logger."""
        super().set_logger(lowercase, "emulator")

    def initialize(self) -> None:
        """Load the package with the options that ``Emulator.yaml`` documents.

        Raises
        ------
        LoggedError
            If an option is invalid, the package or a required solver cannot be loaded, or
            ``extra_args`` differs from the trained settings.
        """
        super().initialize()
        self._raw_cl_factors: dict[str, Array] = {}
        self._power_requests: dict[Any, _PowerRequest] = {}
        self._interpolators: dict[tuple[str, bytes], _Interpolator] = {}
        self._recorded_names: list[str] = []
        with self._convert_to_logged_error():
            self._load_predictor()
            for name, value in self.extra_args.items():
                self.predictor.require_fixed_value(name, value)
        trained = {self.translate_param(n): n for n in self.predictor.available_derived_names}
        # From each name that a chain may use for a derived parameter to the prescription's.
        self._trained_derived_names = trained | {
            alias: trained[name] for alias, name in self.renames.items() if name in trained
        }

    def _load_predictor(self) -> None:
        if not self.package:
            raise UserError("Set 'package' to the directory that 'tpm-emulate' wrote.")
        package, accept_errors = read_any_package(str(self.package)), self.accept_errors is True
        if not isinstance(package, PosteriorPackage):
            self.predictor = Predictor(package, self.outside, self.path, accept_errors)
            return
        if not (isinstance(self.solver, Mapping) and self.solver) or self.path:
            raise UserError(
                "A package from 'tpm-emulate run' needs the theory block that it replaces under "
                "'solver', with any 'path' inside it. Copy it from the run's .emulator.yaml file."
            )
        self.predictor = PosteriorPredictor(package, self.solver, accept_errors)
        self.renames = {}
        self._recorded_names = package.interface.requirement_names
        # Cobaya's provider looks up get_NAME on this instance.
        for name in self._recorded_names:
            setattr(self, f"get_{name}", partial(self.get_result, name))

    def get_allow_agnostic(self) -> bool:
        """Return False, so that Cobaya assigns only the parameters that the theory lists."""
        return False

    def get_can_support_params(self) -> list[str]:
        """Return every input name that the solver accepts, so that none is silently ignored."""
        return [*self.predictor.accepted_input_names, *self.renames]

    def get_can_provide(self) -> list[str]:
        """Return the names of the requirements whose getters were recorded in training."""
        return self._recorded_names

    def get_can_provide_methods(self) -> dict[str, Any]:
        """Return the getters, except those that another theory of the chain may provide."""
        methods: dict[str, Any] = super().get_can_provide_methods()
        if isinstance(self.predictor, Predictor):
            return methods
        trained = {name.partition("/")[0] for name in self.predictor.package.layout.quantities}
        return {
            name: method
            for name, method in methods.items()
            if REDSHIFT_FUNCTION_NAMES.get(name, "Pk" if name[:3] == "Pk_" else name) in trained
        }

    def get_can_provide_params(self) -> list[str]:
        """Return the names of the trained derived parameters, and Cobaya's aliases for them."""
        return list(self._trained_derived_names)

    def get_version(self) -> str:
        """Return the name and the version of the emulated solver, which Cobaya records."""
        return f"emulator of {self.predictor.solver_id}"

    @classmethod
    def compare_versions(cls, version_a: str, version_b: str, equal: bool = True) -> bool:
        """Treat two results of `get_version` as unordered, since Cobaya cannot parse them."""
        return equal and version_a == version_b

    def initialize_with_provider(self, provider: Any) -> None:
        """Check the chain's parameters against the package, and log the configuration.

        Parameters
        ----------
        provider : cobaya.theory.Provider
            The provider of the model that contains this theory.

        Raises
        ------
        LoggedError
            If an input is missing or duplicated, another parameter varies or differs from its
            trained value, or a derived parameter is unavailable.
        """
        super().initialize_with_provider(provider)
        with self._convert_to_logged_error():
            if isinstance(self.predictor, Predictor):
                constants = provider.model.parameterization.constant_params()
                self._chain_input_names = self._match_inputs(self.predictor, constants)
            else:
                self.predictor.bind_model(provider.model, self.get_name())
            for name in self.output_params:
                self._request_derived(name)
        self.log.info("%s", self.predictor.format_configuration())
        self._log_warnings()

    def _match_inputs(self, predictor: Predictor, constants: Mapping[str, float]) -> dict[str, str]:
        """Return the chain's name of each input, and check its other parameters."""
        inputs = predictor.package.space.inputs
        chain_names: dict[str, str] = {}
        for name in self.input_params:
            canonical_name = predictor.resolve_name(self.translate_param(name))
            if chain_names.setdefault(canonical_name, name) != name:
                raise UserError(
                    f"'{chain_names[canonical_name]}' and '{name}' are the same parameter. "
                    "Remove one."
                )
        for name, chain_name in chain_names.items():
            if name in inputs:
                continue
            if chain_name not in constants:
                raise UserError(
                    f"The chain varies '{chain_name}', and the emulator's only inputs are "
                    f"{', '.join(inputs)}. Use those, or train an emulator with that input."
                )
            predictor.require_fixed_value(name, constants[chain_name])
        for name in inputs:
            if name not in chain_names:
                raise UserError(
                    f"The emulator needs '{name}'. Give all of {', '.join(inputs)} under params."
                )
        return {name: chain_names[name] for name in inputs}

    def _log_warnings(self) -> None:
        for message in self.predictor.pop_warnings():
            self.log.warning("%s", message)

    def must_provide(self, **requirements: Any) -> None:
        """Request the quantities that another component requires.

        Parameters
        ----------
        **requirements
            Cobaya's requirements, by name: ``Cl``, ``Pk_grid`` or ``Pk_interpolator``, a function
            of z, a derived parameter, or any other that `tpm-emulate run` recorded.

        Raises
        ------
        LoggedError
            If a quantity, multipole, wavenumber or redshift was not trained, or a quantity is too
            inaccurate.
        """
        with self._convert_to_logged_error():
            for name in requirements.keys() & set(self._recorded_names):
                assert isinstance(self.predictor, PosteriorPredictor)
                self.predictor.request_recorded(name, requirements.pop(name))
            super().must_provide(**requirements)
            for key, options in get_requested_quantities(self).items():
                if key == "Cl":
                    self._request_cmb_spectra(options)
                elif key in REDSHIFT_FUNCTION_NAMES:
                    self._get_interpolator(REDSHIFT_FUNCTION_NAMES[key], options["z"])
                elif isinstance(key, tuple) and key[0] == "Pk_grid":
                    self._request_matter_power(key, options)
                elif options is None:
                    self._request_derived(key)
                else:
                    raise UserError(_UNSUPPORTED_MESSAGE.format(key))
        self._log_warnings()

    def _request_derived(self, name: str) -> None:
        self.predictor.request_derived(self._trained_derived_names.get(name, name))

    def _request_cmb_spectra(self, lmax_by_spectrum: Mapping[str, int]) -> None:
        if isinstance(self.predictor, PosteriorPredictor):
            # A likelihood may read every spectrum that the solver returns, requested or not.
            names = self.predictor.package.layout.quantities
            returned = {name[3:]: 0 for name in names if name.startswith("Cl/")}
            lmax_by_spectrum = returned | dict(lmax_by_spectrum)
        for spectrum, lmax in lmax_by_spectrum.items():
            spectrum = normalize_spectrum_name(spectrum)
            quantity = self.predictor.request_quantity(f"Cl/{spectrum}")
            assert isinstance(quantity, CmbSpectrum | TabulatedQuantity)
            quantity.require_max_mode(lmax)
            self._raw_cl_factors[spectrum] = compute_raw_cl_factor(spectrum, quantity.served_modes)

    def _request_matter_power(self, key: Any, options: Mapping[str, Any]) -> None:
        if options.get("hubble_units") or options.get("k_hunit"):
            raise UserError("Cobaya's P(k) has no h in its units. Remove hubble_units and k_hunit.")
        name = get_power_name(*key[1:])
        if isinstance(self.predictor, Predictor) and name not in QUANTITY_SPECS:
            raise UserError(_UNSUPPORTED_MESSAGE.format(key))
        quantity = self.predictor.request_quantity(name)
        assert isinstance(quantity, MatterPower | TabulatedQuantity)
        quantity.require_max_mode(options["k_max"])
        # The solver returns its own redshifts, which may be more than those requested.
        redshifts = quantity.grid["z"] if isinstance(quantity, TabulatedQuantity) else options["z"]
        self._power_requests[key] = _PowerRequest(
            name, quantity.served_modes, redshifts, self._get_interpolator(name, redshifts)
        )

    def _get_interpolator(self, name: str, z: Any) -> _Interpolator:
        """Request the quantity `name`, and return its cached interpolator to the redshifts `z`."""
        redshifts = np.atleast_1d(np.asarray(z, dtype=float))
        key = name, redshifts.tobytes()
        if key not in self._interpolators:
            if len(self._interpolators) > _MAX_CACHED_INTERPOLATOR_COUNT:
                self._interpolators.clear()
            with self._convert_to_logged_error():
                quantity = self.predictor.request_quantity(name)
                assert isinstance(quantity, RedshiftFunction | TabulatedQuantity)
                self._interpolators[key] = quantity.build_redshift_interpolator(redshifts)
        return self._interpolators[key]

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **params: float) -> bool:
        """Compute the requested quantities at one point.

        Parameters
        ----------
        state : dict
            Cobaya's cache entry for the point, which receives the results.
        want_derived : bool
            Whether to store the chain's derived parameters in ``state["derived"]``.
        **params : float
            The input parameters, under the chain's names and in CAMB's units.

        Returns
        -------
        bool
            False if the point is rejected, which gives it zero likelihood.
        """
        predictor = self.predictor
        if isinstance(predictor, Predictor):
            inputs = {name: params[key] for name, key in self._chain_input_names.items()}
            state["TCMB"] = inputs.get("TCMB", predictor.package.solver.fixed_values["TCMB"])
        else:
            inputs = self.provider.params
        products = predictor(inputs)
        if products is None:
            return False
        state["products"] = products
        values = products["derived"].tolist() if "derived" in products else []
        names = map(self.translate_param, predictor.requested_derived_names)
        state["derived_extra"] = derived = dict(zip(names, values, strict=True))
        state.setdefault("TCMB", derived.get("TCMB"))
        if want_derived:
            state["derived"] = {p: derived[self.translate_param(p)] for p in self.output_params}
        for key, (name, wavenumbers, redshifts, interpolate) in self._power_requests.items():
            state[key] = wavenumbers.copy(), redshifts.copy(), interpolate(products[name])
        return True

    def get_result(self, result_name: str, *arguments: Any, **options: Any) -> Any:
        """Return what the solver's getter of `result_name` returns for these arguments."""
        with self._convert_to_logged_error():
            if not isinstance(self.predictor, PosteriorPredictor):
                raise UserError(_UNSUPPORTED_MESSAGE.format(result_name))
            products = self.current_state["products"]
            return self.predictor.replay_call(products, result_name, *arguments, **options)

    def get_Cl(self, ell_factor: bool = False, units: str = "FIRASmuK2") -> dict[str, Any]:
        """Return the lensed CMB spectra at the current point.

        Parameters
        ----------
        ell_factor : bool
            Whether to multiply C_l by l(l+1) / 2 pi, or by [l(l+1)]^2 / 2 pi for ``pp``.
        units : {"FIRASmuK2", "FIRASK2", "muK2", "K2", "1"}
            The units of all spectra except ``pp``, which is dimensionless.

        Returns
        -------
        dict[str, numpy.ndarray]
            Each requested spectrum, of shape (lmax + 1,) for its trained lmax, from l = 0 and zero
            below l = 2. ``ell`` has the multipoles of the longest, and ``et`` equals ``te``.

        Raises
        ------
        LoggedError
            If no component requested ``Cl``, or `units` is unknown.
        """
        state = self.current_state
        unit_factor = get_cmb_unit_factor(self, units, state["TCMB"])
        spectra: dict[str, Any] = {}
        for spectrum, raw_cl_factor in self._raw_cl_factors.items():
            values = spectra[spectrum] = np.zeros(len(raw_cl_factor) + 2)
            factor = unit_factor ** (2 - spectrum.count("p"))
            np.multiply(state["products"][f"Cl/{spectrum}"], factor, out=values[2:])
            if not ell_factor:
                values[2:] *= raw_cl_factor
        if not spectra:
            raise LoggedError(self.log, "No spectra were computed. Request 'Cl' first.")
        multipoles = np.arange(max(map(len, spectra.values())))
        return (
            {name[::-1]: values for name, values in spectra.items()} | spectra | {"ell": multipoles}
        )

    def _get_z_dependent(self, quantity: str, z: Any, pool: Any = None) -> Array:
        """Override the method behind Cobaya's getters of z. They expect H(z) in 1/Mpc."""
        if quantity not in get_requested_quantities(self):
            raise LoggedError(self.log, "%s was not computed. Request it first.", quantity)
        name = REDSHIFT_FUNCTION_NAMES[quantity]
        values = self._get_interpolator(name, z)(self.current_state["products"][name])
        return values / Const.c_km_s if quantity == "Hubble" else values

    def close(self, *_: Any) -> None:
        """Log and reset the point counts, as a warning if the ranges acted as a prior."""
        if counts := self.predictor.point_counts:
            log = self.log.warning if counts[PointOutcome.REJECTED_OUT_OF_RANGE] else self.log.info
            log("%s", self.predictor.format_statistics())
            counts.clear()
