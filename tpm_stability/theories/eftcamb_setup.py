"""The checks of the EFTCAMB build and of the settings that `TPMCAMB` is given."""

import re
from collections.abc import Mapping
from logging import Logger
from typing import Any

from cobaya.log import LoggedError
from packaging.version import Version

from tpm_stability.cobaya_adapter.solver_settings import TACHYON_SETTING, select_tpm_settings
from tpm_stability.common.settings import normalize_value
from tpm_stability.theories.eft_splines import Numerics

_MIN_VERSION = "2.0.5"
BUILD_REMEDY = (
    f"TPMCAMB needs public EFTCAMB based on CAMB {_MIN_VERSION} or later (commit d43ac04f of "
    "github.com/EFTCAMB/EFTCAMB). Compile it, and set path to its directory."
)
_TURN_ON_SETTING = "EFTCAMB_turn_on_time"
_STABILITY_TIME_SETTING = "EFTCAMB_stability_time"
_CONDITION_SETTINGS = ("EFT_ghost_stability", "EFT_gradient_stability", TACHYON_SETTING)
_DEFAULT_TURN_ON_TIME = 1e-7
_RANGES = {"kinetic_floor": (1e-8, 1e-6), "spline_boost": (1, 2), _TURN_ON_SETTING: (2e-8, 1e-7)}
_RESERVED_SETTING_PATTERN = re.compile(
    r"OL\w+|model_background_\w+|EFT_IC_type|EFTCAMB_(skip_RGR|GR_threshold|evolve_\w+)"
    r"|omnuh2|num_nu_\w+|nu_mass_\w+|share_delta_neff|DarkEnergy\.\w+"
)
_SPLINE_PROBE = {"EFTflag": 2, "AltParEFTmodel": 2, "OLOmegamodel": 10, "feedback_level": 0}
_REQUIRED_KEYS = (
    "OLOmega_Logx_Flag",
    "OLOmega_null_value",
    "model_background_a_ini",
    "EFT_IC_type",
    "EFTCAMB_skip_RGR",
    "EFTCAMB_skip_stability",
)


def read_numerics(
    log: Logger, kinetic_floor: Any, spline_boost: Any, extra_args: Mapping[str, Any]
) -> Numerics:
    """Return the numerical settings, or raise `LoggedError` for one outside its safe range."""
    turn_on_time = extra_args.get(_TURN_ON_SETTING, _DEFAULT_TURN_ON_TIME)
    values = normalize_value([kinetic_floor, spline_boost, turn_on_time])
    for (name, (low, high)), value in zip(_RANGES.items(), values, strict=True):
        if not isinstance(value, float) or not low <= value <= high:
            misses_transition = (
                name == _TURN_ON_SETTING and isinstance(value, float) and value > high
            )
            reason = " A later start misses part of the transition." if misses_transition else ""
            message = "%s must be from %g to %g, not %r.%s Remove it to use the default."
            raise LoggedError(log, message, name, low, high, value, reason)
    return Numerics(*values)


def select_camb_settings(
    log: Logger, extra_args: Mapping[str, Any], numerics: Numerics
) -> dict[str, Any]:
    """Return the `extra_args` that go to CAMB as they are, without those that define the model.

    Raises
    ------
    cobaya.log.LoggedError
        For a setting that would weaken a stability condition, or change the model in EFTCAMB alone.
    """
    model_settings = select_tpm_settings(extra_args)
    values = normalize_value(model_settings)
    weakened_names = [name for name in _CONDITION_SETTINGS if values.get(name, True) is not True]
    if values.get(_STABILITY_TIME_SETTING, 0) > numerics.turn_on_time:
        weakened_names.append(_STABILITY_TIME_SETTING)
    for name in weakened_names:
        raise LoggedError(
            log,
            "%s: %s would accept points with an unstable scalar field, at which EFTCAMB's spectra "
            "are wrong. Remove the setting.",
            *(name, extra_args[name]),
        )
    for name, value in extra_args.items():
        is_other_dark_energy = name == "dark_energy_model" and value != "EFTCAMB"
        if _RESERVED_SETTING_PATTERN.fullmatch(name) or is_other_dark_energy:
            raise LoggedError(log, "TPMCAMB sets %s itself. Remove it from extra_args.", name)
    unused_names = {*model_settings, _TURN_ON_SETTING, "dark_energy_model", "feedback_level"}
    return {name: value for name, value in extra_args.items() if name not in unused_names}


def require_spline_model(log: Logger, camb: Any) -> None:
    """Raise `LoggedError` unless the module `camb` is an EFTCAMB that reads TPM's splines."""
    params, location = camb.CAMBparams(), camb.__path__[0]
    if not hasattr(params, "EFTCAMB"):
        raise LoggedError(log, "%s is CAMB without EFTCAMB. %s", location, BUILD_REMEDY)
    if Version(camb.__version__) < Version(_MIN_VERSION):
        raise LoggedError(log, "%s has version %s. %s", location, camb.__version__, BUILD_REMEDY)
    try:
        params.EFTCAMB.initialize_parameters(params, _SPLINE_PROBE, print_header=False)
        accepted_keys = params.EFTCAMB.read_parameters()
    except camb.CAMBValueError:
        accepted_keys = {}
    if missing := [key for key in _REQUIRED_KEYS if key not in accepted_keys]:
        raise LoggedError(log, "%s has no option %s. %s", location, missing[0], BUILD_REMEDY)
