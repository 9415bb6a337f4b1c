"""TPM with perturbations: the built-in solver's verdict, then public EFTCAMB."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from cobaya.component import ComponentNotInstalledError
from cobaya.log import LoggedError, get_logger
from cobaya.theories.camb import CAMB
from cobaya.theory import Theory
from cobaya.tools import VersionCheckError, str_to_list
from cobaya.typing import unset_params

from tpm_stability.cobaya_adapter.solver_settings import TPM_RANGES, select_tpm_settings
from tpm_stability.theories.eft_splines import build_eft_params
from tpm_stability.theories.eftcamb_setup import (
    BUILD_REMEDY,
    read_numerics,
    require_spline_model,
    select_camb_settings,
)
from tpm_stability.theories.fluids import Radiation
from tpm_stability.theories.halo_model import correct_nonlinear_model
from tpm_stability.theories.tpm import TPM
from tpm_stability.theories.tpm_solver import compute_transition

_CHECK_REDSHIFTS = np.array([0.5, 3, 30, 1000, 30000])
_HUBBLE_TOLERANCE = 1e-3
_CMB_PRODUCTS = ("Cl", "lensed_scal_Cl", "unlensed_Cl")


class TPMCAMB(CAMB):
    """The Transitional Planck Mass model (a reconstruction), computed with EFTCAMB."""

    # `cobaya bib` prints the docstring as text for a paper. TPMCAMB.yaml describes the options.
    extra_args: dict[str, Any]
    kinetic_floor: float
    spline_boost: float

    def initialize(self) -> None:
        """Load EFTCAMB, and raise `LoggedError` for a build or a setting that is not suitable."""
        settings = dict(self.extra_args or {})
        self._numerics = read_numerics(self.log, self.kinetic_floor, self.spline_boost, settings)
        # It gives every verdict, and H0 where the acoustic angle is sampled.
        self.verdict_solver = TPM({"extra_args": select_tpm_settings(settings)}, self.get_name())
        self.verdict_solver.must_provide(Hubble={"z": _CHECK_REDSHIFTS})
        self.extra_args = select_camb_settings(self.log, settings, self._numerics)
        # `camb` passes the parameters under `requires` to `set`.
        # The list in an .updated.yaml would keep Cobaya from doing so.
        self.input_params = unset_params
        required_names = [name for name in TPM_RANGES if name not in settings]
        user_required_names = str_to_list(getattr(self, "requires", None) or [])
        self.requires = list(dict.fromkeys(user_required_names + required_names))
        try:
            super().initialize()
        except (ComponentNotInstalledError, VersionCheckError) as error:
            message = "No suitable EFTCAMB was found at path: %s. %s"
            raise LoggedError(self.log, message, self.path, BUILD_REMEDY) from error
        require_spline_model(self.log, self.camb)

    def get_helper_theories(self) -> dict[str, Theory]:
        """Return the component that computes the transfer functions."""
        helpers: dict[str, Theory] = super().get_helper_theories()
        (self._transfers,) = helpers.values()
        self._transfers.calculate = partial(self._compute_transfers, self._transfers.calculate)
        return helpers

    def _compute_transfers(
        self, calculate: Callable[..., Any], state: dict[str, Any], *arguments: Any, **inputs: float
    ) -> Any:
        """Run the helper's `calculate`, with a warning if it fails at a stable point."""
        result = False
        try:
            result = calculate(state, *arguments, **inputs)
        finally:
            if result is False and "hubble" in state:
                self._warn_of_failure("EFTCAMB could not compute the transfer functions", state)
        return result

    def _warn_of_failure(self, problem: str, transfer_state: Mapping[str, Any]) -> None:
        """Log what Cobaya would report only at the debug level, although it cuts a posterior."""
        point = ", ".join(f"{name} = {x:.6g}" for name, x in transfer_state["params"].items())
        self.log.warning("%s. The stable point %s is rejected.", problem, point)

    def initialize_with_provider(self, provider: Any) -> None:
        """Store `provider`, and raise `LoggedError` for an input that TPM does not support."""
        super().initialize_with_provider(provider)
        names = [*self._transfers.input_params, *self._transfers.input_params_extra]
        constants = provider.model.parameterization.constant_params()
        self.verdict_solver.validate_inputs(
            map(self.translate_param, names),
            {self.translate_param(name): value for name, value in constants.items()},
        )

    def set(self, params_values_dict: Mapping[str, float], state: dict[str, Any]) -> Any:
        """Return EFTCAMB's parameters at one point, or ``False`` if the model is unstable there.

        Parameters
        ----------
        params_values_dict : Mapping[str, float]
            The inputs on which the transfer functions depend.
        state : dict
            Cobaya's cache entry for the transfer functions.

        Returns
        -------
        camb.model.CAMBparams or bool
        """
        inputs = {self.translate_param(name): x for name, x in params_values_dict.items()}
        background, values = self.verdict_solver.solve_background(inputs)
        self._transfers.instability = background.instability
        if background.instability:
            self.log.debug("The model is unstable: %s", background.instability)
            return False
        state["hubble"] = background.H0 * background.compute_expansion_rate(_CHECK_REDSHIFTS)
        transition = values["Log_aT"], values["sig"], values["M"]
        state["planck_mass"] = 1 + compute_transition(np.zeros(1), *transition)[0].item()

        inputs |= {name: values[name] for name in ("ombh2", "omch2", *Radiation._fields)}
        inputs["H0"] = background.H0
        for name in (*TPM_RANGES, "cosmomc_theta"):
            inputs.pop(name, None)
        if not (params := super().set(inputs, state)):
            return False
        return build_eft_params(self.camb, params, values, self._numerics)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **inputs: float) -> Any:
        """Compute the requested quantities from the transfer functions, as `camb` does.

        Parameters
        ----------
        state : dict
            Cobaya's cache entry, which receives the results.
        want_derived : bool, optional
            Whether to compute the derived parameters.
        **inputs : float
            The primordial and non-linear parameters.

        Raises
        ------
        ArithmeticError
            If EFTCAMB's H(z) is not the built-in solver's, or a result is zero or not finite.
        """
        results = self.provider.get_CAMB_transfers()[1]
        planck_mass = self._transfers.current_state["planck_mass"]
        correct_nonlinear_model(results, planck_mass)
        if super().calculate(state, want_derived, **inputs) is False:
            self._warn_of_failure(
                "EFTCAMB could not compute the spectra", self._transfers.current_state
            )
            return False
        if problem := self._find_numerical_problem(results, state):
            self._warn_of_failure(problem, self._transfers.current_state)
            raise ArithmeticError(problem)
        if "CAMBdata" in state:
            correct_nonlinear_model(state["CAMBdata"], planck_mass)
        return None

    def _find_numerical_problem(self, results: Any, state: Mapping[str, Any]) -> str | None:
        hubble = results.hubble_parameter(_CHECK_REDSHIFTS)
        error = np.abs(hubble / self._transfers.current_state["hubble"] - 1).max()
        if not error < _HUBBLE_TOLERANCE:
            return f"EFTCAMB's H(z) differs from the built-in solver's by a fraction of {error:.2g}"
        for product in filter(self.collectors.get, self.collectors):
            value = state[product]
            is_spectra = isinstance(value, dict)
            arrays = (
                value.values() if is_spectra else value if isinstance(value, tuple) else [value]
            )
            if not all(np.isfinite(array).all() for array in arrays):
                return f"EFTCAMB's {product} is not finite"
            if product in _CMB_PRODUCTS and not all(array.any() for array in arrays):
                return f"EFTCAMB's {product} is zero"
        if self.needs_perts and results.Params.WantTransfer and not results.get_sigma8()[-1] > 0:
            return "EFTCAMB's sigma8 is zero or not finite"
        return None

    @classmethod
    def is_installed(cls, reload: bool = False, **options: Any) -> bool:
        """Return true, so that ``cobaya-install`` does not download CAMB in place of EFTCAMB."""
        get_logger(cls.__name__).info("EFTCAMB is not installed by Cobaya. %s", BUILD_REMEDY)
        return True
