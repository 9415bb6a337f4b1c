"""The effect of the settings of CAMB, EFTCAMB and CLASS on stability."""

import re
from collections.abc import Mapping
from typing import Any

from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import normalize_value

TPM_RANGES = {"Log_aT": (-7.5, -3.5), "sig": (0.4, 3.0), "M": (-0.15, 0.015), "c": (-0.1, 0.01)}
TPM_FLAGS = {"EFTflag": 3, "DesignerEFTmodel": 3}
TACHYON_SETTING = "tachyon_stability"

STABILITY_CHECKS = {
    "EFT_ghost_stability": True,
    "EFT_gradient_stability": True,
    "EFT_mass_stability": False,
    "EFT_ghost_math_stability": False,
    "EFT_mass_math_stability": False,
    "EFT_positivity_bounds": False,
    "EFT_minkowski_limit": False,
}
EFTCAMB_DEFAULTS: dict[str, Any] = {
    **STABILITY_CHECKS,
    "EFT_additional_priors": True,
    "EFT_mass_stability_rate": 10.0,
    "EFTCAMB_skip_stability": False,
    "EFTCAMB_stability_threshold": 0.0,
    "EFTCAMB_stability_time": 1e-10,
    "EFTCAMB_back_turn_on": 1e-8,
}
# Only builds from EFTCAMB's commit f4313339 on have these.
OPTIONAL_EFTCAMB_SETTINGS = ("EFT_wDE_prior", "EFT_mass_stability_method")
# Full-mapping models, such as Horava, implement stability conditions as their additional priors.
_FULL_MAPPING_EFT_FLAG = 4

# Settings that are used only after the stability check.
_CAMB_STABILITY_INDEPENDENT_SETTINGS = r"""
      lmax | kmax | lens_\w+ | max_l\w* | max_eta_k\w* | min_l | k_per_logint | k_eta_fac
    | redshifts | (l|lSample|Int\w*)?(Accuracy)?Boost | Accuracy\.\w+ | Do\w*Lensing
    | DoLateRadTruncation | Want\w+ | accurate_massive_neutrino_transfers
    | halofit_version | HMCode_\w+ | [Nn]on_?[Ll]inear\w* | use_non_linear_ratio
    | As | ns | nrun | nrunrun | r | nt | ntrun | At | sigma8 | pivot_\w+
    | external_primordial_pk | initial_power_model | Alens | tau | zrei | deltazrei
    | feedback_level | output_root | EFTCAMB_write_background | EFT_IC_type
    | EFTCAMB_evolve_\w+
"""
_CLASS_STABILITY_INDEPENDENT_SETTINGS = r"""
      output | modes | lensing | l_max_\w+ | P_k_max_.+ | z_(max_)?pk | non\ linear | hmcode_\w+
    | \w+_verbose | A_s | n_s | alpha_s | ln10\^\{10\}A_s | ln_A_s_1e10 | tau_reio | z_reio
"""
_STABILITY_INDEPENDENT_PATTERN = re.compile(
    f"{_CAMB_STABILITY_INDEPENDENT_SETTINGS} | {_CLASS_STABILITY_INDEPENDENT_SETTINGS}", re.VERBOSE
)
# EFTCAMB's mass conditions start when its perturbations do. So do its conditions on the kinetic
# term of the pi field, in the builds that have EFT_wDE_prior.
_PERTURBATION_START_SETTINGS = ("EFTCAMB_turn_on_time", "EFTCAMB_GR_threshold", "EFTCAMB_skip_RGR")
# These affect the background only through the search for the H0 that gives a sampled angle.
RECOMBINATION_SETTINGS = ("YHe", "bbn_predictor", "recombination_model")
ACOUSTIC_ANGLES = ("cosmomc_theta", "thetastar")


_TPM_BACKGROUND_PATTERN = re.compile(
    r"""
      Log_aT | sig | M | c | H0 | cosmomc_theta | thetastar | theta_H0_range | om[bc]h2 | omk | wa?
    | mnu | nnu | num_massive_neutrinos | TCMB | meffsterile | neutrino_hierarchy
    | omnuh2_active | standard_neutrino_neff | tachyon_stability
    | EFT(?!CAMB_turn_on_time)\w* | \w+EFTmodel
    """,
    re.VERBOSE,
)


def select_tpm_settings(extra_args: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `extra_args` of a TPM theory whose verdicts equal those of a TPMCAMB theory."""
    names = filter(_TPM_BACKGROUND_PATTERN.fullmatch, extra_args)
    return {TACHYON_SETTING: True} | {name: extra_args[name] for name in names}


def can_affect_stability(name: str, settings: Mapping[str, Any]) -> bool:
    """Decide whether a solver's setting or input can change a verdict.

    Parameters
    ----------
    name : str
        The setting or input, under the solver's name for it.
    settings : Mapping[str, object]
        The solver's other settings and inputs.

    Returns
    -------
    bool
        False only for a name that is known to have no effect with these `settings`.
    """
    if name in _PERTURBATION_START_SETTINGS:
        return bool(settings.get("EFT_mass_stability")) or "EFT_wDE_prior" in settings
    if name in (*RECOMBINATION_SETTINGS, "theta_H0_range"):
        return any(angle in settings for angle in ACOUSTIC_ANGLES)
    return not _STABILITY_INDEPENDENT_PATTERN.fullmatch(name)


def require_stability_checks(settings: Mapping[str, Any], *, ignores_mass: bool = False) -> None:
    """Reject settings under which every point would be labeled stable.

    Parameters
    ----------
    settings : Mapping[str, object]
        The solver's `extra_args`.
    ignores_mass : bool, optional
        Whether the build ignores EFT_mass_stability.

    Raises
    ------
    UserError
        If no stability check is in effect.
    """
    settings = normalize_value(settings)
    for name in ("EFTCAMB_skip_stability", "skip_stability_tests_smg"):
        if settings.get(name) in (True, "yes", "y"):
            raise UserError(
                f"{name} switches the stability checks off, so there is nothing to map. "
                "Remove it from the theory's extra_args."
            )
    enabled = {check for check, default in STABILITY_CHECKS.items() if settings.get(check, default)}
    if settings.get("EFTflag") == _FULL_MAPPING_EFT_FLAG and settings.get(
        "EFT_additional_priors", True
    ):
        return
    if ignores_mass and enabled == {"EFT_mass_stability"}:
        raise UserError(
            "EFT_mass_stability is the only enabled check, and this EFTCAMB build ignores it, "
            "so there is nothing to map. Set EFT_ghost_stability and EFT_gradient_stability to "
            "true, or use a build that enforces the mass conditions."
        )
    if not enabled:
        raise UserError(
            "The stability checks are switched off, so there is nothing to map. Set "
            "EFT_ghost_stability and EFT_gradient_stability to true in the theory's extra_args."
        )
