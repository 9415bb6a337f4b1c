"""The built-in TPM solver as a Cobaya theory."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from cobaya.conventions import Const
from cobaya.log import LoggedError
from numpy.typing import ArrayLike

from tpm_stability.cobaya_adapter.builtin_solver import BuiltInSolver
from tpm_stability.cobaya_adapter.solver_settings import (
    EFTCAMB_DEFAULTS,
    TACHYON_SETTING,
    TPM_FLAGS,
    TPM_RANGES,
    can_affect_stability,
)
from tpm_stability.common.errors import format_suggestion
from tpm_stability.common.settings import normalize_value
from tpm_stability.common.types import Array
from tpm_stability.theories.acoustic_angle import DEFAULT_H0_RANGE, AcousticAngle
from tpm_stability.theories.fluids import Radiation
from tpm_stability.theories.tpm_solver import Background

_MIN_STABILITY_TIME = 1e-20
_REQUIRED_INPUTS = (*TPM_RANGES, "ombh2", "omch2")
_HUBBLE_INPUTS = ("H0", "cosmomc_theta")
_IGNORED_INPUTS = ("tau", "As", "ns", "nrun", "Alens", "YHe", "zrei")
_UNSUPPORTED_INPUTS = ("thetastar", "omk", "w", "wa", "meffsterile")
_BOOLEAN_SETTINGS = (
    "EFT_ghost_stability",
    "EFT_gradient_stability",
    "EFT_additional_priors",
    TACHYON_SETTING,
)
_ADJUSTABLE_SETTINGS = (
    *_REQUIRED_INPUTS,
    *_HUBBLE_INPUTS,
    *Radiation._fields,
    *_BOOLEAN_SETTINGS,
    "EFTCAMB_stability_time",
)
_RENAMES = {"omegabh2": "ombh2", "omegach2": "omch2", "omegak": "omk"}
_DEFAULT_SETTINGS: dict[str, Any] = normalize_value(
    {
        **TPM_FLAGS,
        **EFTCAMB_DEFAULTS,
        **Radiation._field_defaults,
        TACHYON_SETTING: False,
        "theta_H0_range": DEFAULT_H0_RANGE,
        "omk": 0,
        "w": -1,
        "wa": 0,
        "meffsterile": 0,
        "neutrino_hierarchy": "degenerate",
    }
)


class TPM(BuiltInSolver):
    """The background and the stability of the Transitional Planck Mass model (a reconstruction)."""

    # `cobaya bib` prints the docstring as text for a paper, so the attributes are described here.
    # Settings under EFTCAMB's names, which TPM.yaml in this directory lists.
    extra_args: Mapping[str, Any] | None

    @classmethod
    def get_solver_id(cls) -> str:
        """Return the name that every map and model of this solver stores. It must not change."""
        return "the built-in TPM solver (a reconstruction)"

    @classmethod
    def get_default_settings(cls) -> dict[str, Any]:
        """Return the default of each setting, including those that cannot be changed."""
        return dict(_DEFAULT_SETTINGS)

    def initialize(self) -> None:
        """Validate `extra_args`, and raise `LoggedError` for a setting that is not supported."""
        # After an unstable point, the violated condition and the scale factor at which it starts.
        self.instability = ""
        self._min_scale_factor = 1.0
        self._settings = _DEFAULT_SETTINGS | normalize_value(self.extra_args or {})
        for name in self.extra_args or ():
            self._validate_setting(name, self._settings[name])
        stability_time = self._settings["EFTCAMB_stability_time"]
        if not _MIN_STABILITY_TIME <= stability_time < 1:
            raise LoggedError(
                self.log,
                "EFTCAMB_stability_time must be at least %g and less than 1, not %g.",
                *(_MIN_STABILITY_TIME, stability_time),
            )

    def _validate_setting(self, name: str, value: Any) -> None:
        if name == "theta_H0_range":
            match value:
                case [float(low), float(high)] if 0 < low < high:
                    return
            raise LoggedError(self.log, "%s must be [min, max] with min > 0, not %r.", name, value)
        if name in _ADJUSTABLE_SETTINGS:
            is_boolean = name in _BOOLEAN_SETTINGS
            if not isinstance(value, bool if is_boolean else float):
                expected = "true or false" if is_boolean else "a number"
                raise LoggedError(self.log, "%s must be %s, not %r.", name, expected, value)
            return
        is_known = name in _DEFAULT_SETTINGS
        if can_affect_stability(name, {}) and not (is_known and value == _DEFAULT_SETTINGS[name]):
            hint = "" if is_known else format_suggestion(name, _DEFAULT_SETTINGS)
            raise LoggedError(
                self.log,
                "The built-in TPM solver does not implement %s: %s.%s Remove the setting, or use "
                "the theory camb with an EFTCAMB build that has its own TPM.",
                *(name, f"{value:g}" if isinstance(value, float) else value, hint),
            )

    def get_version(self) -> str:
        """Return the solver's version, which changes only when a verdict can.

        A veto network is valid only for the version that it was trained on.
        """
        return "1"

    def translate_param(self, name: str) -> str:
        """Return CAMB's name for the input parameter `name`."""
        return _RENAMES.get(name, name)

    def get_can_support_params(self) -> Iterable[str]:
        """Return the inputs that Cobaya should assign to this theory.

        They include unsupported ones, so that those raise an error instead of being ignored.
        """
        supported_inputs = (*_REQUIRED_INPUTS, *_HUBBLE_INPUTS, *Radiation._fields, *_RENAMES)
        return (*supported_inputs, *_IGNORED_INPUTS, *_UNSUPPORTED_INPUTS)

    def get_can_provide_params(self) -> Iterable[str]:
        """Return the derived parameters that this theory computes."""
        return ["omegam", "H0"]

    def initialize_with_provider(self, provider: Any) -> None:
        """Store `provider`, and validate this theory's inputs."""
        super().initialize_with_provider(provider)
        self.validate_inputs(self.input_params, provider.model.parameterization.constant_params())

    def validate_inputs(self, input_names: Iterable[str], constants: Mapping[str, Any]) -> None:
        """Check the parameters that `solve_background` will receive.

        Parameters
        ----------
        input_names : iterable of str
            Their names.
        constants : Mapping[str, Any]
            The values of those that are fixed.

        Raises
        ------
        cobaya.log.LoggedError
            If an input is missing, is defined twice, or is unsupported and not at its default.
        """
        values = {self.translate_param(n): constants.get(n, "(sampled)") for n in input_names}
        if duplicates := [name for name in values if name in (self.extra_args or ())]:
            raise LoggedError(
                self.log, "%s is in both params and extra_args. Remove one.", duplicates[0]
            )
        defined_names = {*values, *self._settings}
        if missing := [name for name in _REQUIRED_INPUTS if name not in defined_names]:
            raise LoggedError(
                self.log, "TPM needs %s. Sample or fix it under params.", ", ".join(missing)
            )
        if len(defined_names.intersection(_HUBBLE_INPUTS)) != 1:
            raise LoggedError(
                self.log,
                "TPM needs H0 or cosmomc_theta, and not both (thetastar is not supported). "
                "Sample or fix one under params.",
            )
        for name in values.keys() - _ADJUSTABLE_SETTINGS:
            self._validate_setting(name, values[name])

    def must_provide(self, **requirements: Any) -> None:
        """Extend the solution to the highest redshift in `requirements`."""
        super().must_provide(**requirements)
        for options in filter(None, requirements.values()):
            scale_factor = 1 / (1 + np.max(options.get("z", 0)))
            self._min_scale_factor = min(self._min_scale_factor, scale_factor)

    def calculate(self, state: dict[str, Any], want_derived: bool = True, **inputs: float) -> bool:
        """Solve the background and check its stability.

        Parameters
        ----------
        state : dict
            Cobaya's cache entry, which receives the solution.
        want_derived : bool, optional
            Whether to compute the derived parameters.
        **inputs : float
            The value of each input parameter.

        Returns
        -------
        bool
            Whether the model is stable. If not, the attribute `instability` gives the reason.

        Raises
        ------
        ValueError, ArithmeticError
            As `Background` does.
        """
        background, values = self.solve_background(inputs)
        self.instability = background.instability
        state.update(background=background, H0=background.H0)
        if want_derived:
            radiation = Radiation(*(values[name] for name in Radiation._fields))
            ommh2 = values["ombh2"] + values["omch2"] + radiation.omnuh2
            state["derived"] = {"omegam": ommh2 * 1e4 / background.H0**2, "H0": background.H0}
        return not self.instability

    def solve_background(self, inputs: Mapping[str, float]) -> tuple[Background, dict[str, Any]]:
        """Solve the background at one point, without Cobaya's cache.

        Parameters
        ----------
        inputs : Mapping[str, float]
            The value of each input parameter.

        Returns
        -------
        background : Background
            The solution, with its verdict.
        values : dict
            The inputs and the settings, under CAMB's names.
        """
        values = self._settings | {_RENAMES.get(name, name): x for name, x in inputs.items()}
        radiation = Radiation(*(values[name] for name in Radiation._fields))
        hubble_input = values.get("H0")
        if hubble_input is None:
            hubble_input = AcousticAngle(
                values["cosmomc_theta"],
                values["ombh2"],
                values["omch2"] + radiation.omnuh2,
                values["theta_H0_range"],
            )
        background = Background(
            **{name: values[name] for name in TPM_RANGES},
            H0=hubble_input,
            ommh2=values["ombh2"] + values["omch2"],
            radiation=radiation,
            stability_time=values["EFTCAMB_stability_time"],
            check_ghost=values["EFT_ghost_stability"],
            check_gradient=values["EFT_gradient_stability"],
            check_tachyon=values[TACHYON_SETTING],
            min_scale_factor=self._min_scale_factor,
        )
        return background, values

    def get_Hubble(self, z: ArrayLike, units: str = "km/s/Mpc") -> Array:
        """Return the Hubble parameter at the current point.

        Parameters
        ----------
        z : array_like
            A redshift, or n of them.
        units : {"km/s/Mpc", "1/Mpc"}, optional
            The units of the result.

        Returns
        -------
        numpy.ndarray
            Shape (n,).

        Raises
        ------
        cobaya.log.LoggedError
            If a redshift is outside the range of the solution.
        """
        state = self.current_state
        scale = state["H0"] / {"km/s/Mpc": 1, "1/Mpc": Const.c_km_s}[units]
        return scale * state["background"].compute_expansion_rate(self._validate_redshifts(z))

    def get_comoving_radial_distance(self, z: ArrayLike) -> Array:
        """Return the comoving radial distance to each redshift in `z`, in Mpc."""
        state = self.current_state
        scale = Const.c_km_s / state["H0"]
        return scale * state["background"].compute_comoving_distance(self._validate_redshifts(z))

    def get_angular_diameter_distance(self, z: ArrayLike) -> Array:
        """Return the angular diameter distance to each redshift in `z`, in Mpc."""
        return self.get_comoving_radial_distance(z) / (1 + np.asarray(z, dtype=float))

    def _validate_redshifts(self, z: ArrayLike) -> Array:
        redshifts = np.array(z, dtype=float, ndmin=1)
        min_scale_factor = min(self._min_scale_factor, self._settings["EFTCAMB_stability_time"])
        low, high = redshifts.min(), redshifts.max()
        if low < 0 or (1 + high) * min_scale_factor > 1 + 1e-9:
            raise LoggedError(
                self.log,
                "z = %g is outside the solution, which covers z from 0 to %g.",
                *(low if low < 0 else high, 1 / min_scale_factor - 1),
            )
        return redshifts
