"""TPM as splines for the Omega-Lambda-gamma model of public EFTCAMB.

The notation is that of `tpm_solver`. Densities and the EFT function c are in units of 3 H0^2, and
L = -Lambda / (3 H0^2). docs/tpm.md has the equations and the measured effect of each setting.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from tpm_stability.cobaya_adapter.hubble_search import LOOSE_ACCURACY_BOOST
from tpm_stability.common.types import Array
from tpm_stability.theories.quadrature import integrate_to_first_node
from tpm_stability.theories.spline_nodes import DenseRange, compute_nodes, encode_spline
from tpm_stability.theories.tpm_solver import compute_transition

_MAX_X = 0.05
# The nodes of EFTCAMB's table of the background, and the stride at which they are read back.
_TABLE_SIZE, _TABLE_STRIDE = 2501, 4
_MAX_INTEGRATION_STEP, _MIN_STEPS_PER_WIDTH = 0.005, 80

# The spacings of nodes in x. Lambda can grow as a^-4 and gamma_1 as a^-3. With wider spacings, the
# ringing of a quintic spline decays more slowly than that, and an early error reaches today.
_MAX_LAMBDA_SPACING, _MAX_GAMMA_SPACING, _MAX_OMEGA_SPACING = 0.18, 0.25, 0.5
_DENSE_GAMMA_SPACING, _TAPER_SPACING = 0.1, 0.12
# The range of dense nodes, in widths from the transition's centre. Beyond the second, Omega is
# constant to 1e-13.
_LAMBDA_WIDTH_COUNT, _OMEGA_WIDTH_COUNT = 4.5, 7.5

# The scale factor at which the integration of the conformal time reaches its tolerance.
_ROMBERG_RESOLUTION = 2e-7
# Neutrinos below 10 eV become non-relativistic after this x.
_MIN_NEUTRINO_X = -12.0
_MAX_RELATIVE_C_ERROR = 1e-4
_GRADIENT_TO_KINETIC_FLOOR = 1e-3


class Numerics(NamedTuple):
    """The numerical settings of the splines.

    Attributes
    ----------
    kinetic_floor : float
        The multiple of the matter density that is added to the field's kinetic term. A thousandth
        of it is added to the gradient term.
    spline_boost : float
        A factor on the number of nodes.
    turn_on_time : float
        The scale factor at which the perturbations of the scalar field start.
    """

    kinetic_floor: float
    spline_boost: float
    turn_on_time: float


# Log_aT, sig and M.
type _Transition = tuple[float, float, float]


def build_eft_params(
    camb: Any, params: Any, parameters: Mapping[str, float], numerics: Numerics
) -> Any:
    """Add TPM to EFTCAMB's parameters at one point.

    Parameters
    ----------
    camb : module
        EFTCAMB.
    params : camb.model.CAMBparams
        H0, the densities and all other inputs, in general relativity. It is not modified.
    parameters : Mapping[str, float]
        ``Log_aT``, ``sig``, ``M`` and ``c``.
    numerics : Numerics
        The numerical settings.

    Returns
    -------
    camb.model.CAMBparams

    Raises
    ------
    ArithmeticError
        If EFTCAMB's background is too inaccurate to be corrected.
    """
    transition = parameters["Log_aT"], parameters["sig"], parameters["M"]
    # EFTCAMB shoots for H0 from here, and the noise of its result grows as 1 / a.
    start, c0 = math.log(numerics.turn_on_time / 2), parameters["c"]
    table_x = np.linspace(start, _MAX_X, math.ceil(_TABLE_SIZE * numerics.spline_boost))
    fluids = camb.get_background(params, no_thermo=True)
    settings = {
        "EFTflag": 2,
        "AltParEFTmodel": 2,
        "EFT_IC_type": 2,
        "EFTCAMB_skip_RGR": True,
        "EFTCAMB_skip_stability": True,
        "EFTCAMB_turn_on_time": numerics.turn_on_time,
        "feedback_level": 0,
        "model_background_a_ini": math.exp(start),
        "model_background_a_final": math.exp(_MAX_X),
        "model_background_num_points": len(table_x),
        **_encode_omega(transition, start, numerics.spline_boost),
        **_encode_lambda(fluids, transition, c0, start, numerics.spline_boost),
    }
    # The background does not depend on gamma_1 and gamma_2, so it can be solved without them.
    background_params = camb.set_params(params.copy(), **settings)
    background_params.Accuracy.AccuracyBoost = LOOSE_ACCURACY_BOOST
    background = camb.get_background(background_params, no_thermo=True)
    # At its own nodes the table has no interpolation error. Rounding can put an end outside it.
    x = table_x[-2:0:-_TABLE_STRIDE]
    table = background_params.EFTCAMB.get_eft_functions(background, np.exp(x))[1]
    settings |= _encode_gammas(x, table, fluids.grhocrit, c0, start, numerics)
    return camb.set_params(params.copy(), **settings)


def _encode_lambda(
    fluids: Any, transition: _Transition, c0: float, start: float, boost: float
) -> dict[str, Any]:
    """Return the settings for Lambda, which EFTCAMB takes relative to its value in LCDM."""
    Log_aT, sig, _ = transition
    params = fluids.Params
    radiation = (fluids.grhog + fluids.grhornomass) / fluids.grhocrit
    unit = 1 - (params.omegac + params.omegab + params.omeganu + radiation)
    spacing = _MAX_LAMBDA_SPACING * sig / (1 + sig)
    dense_range = DenseRange(math.log(10) * Log_aT, _LAMBDA_WIDTH_COUNT * sig, spacing)
    nodes = compute_nodes(start - 1e-9, _MAX_X + 1e-9, [dense_range], _MAX_LAMBDA_SPACING, boost)
    x, L = _solve_lambda(fluids, transition, c0, start)
    return encode_spline("OLLambda", nodes, _interpolate_to_nodes(x, L, nodes) / unit - 1)


def _encode_gammas(
    x: Array, table: Any, critical_density: float, c0: float, start: float, numerics: Numerics
) -> dict[str, Any]:
    """Return the settings for gamma_1 and gamma_2, corrected for the error in EFTCAMB's c.

    EFTCAMB recovers c from the Friedmann equation, with an error of up to 1e-6 of the matter
    density. That exceeds the whole gradient term at early times, so it would weaken the fifth
    force or make the field unstable. A small addition to gamma_2 cancels it there. In the kinetic
    term, on which the fifth force hardly depends, a floor in gamma_1 covers it.
    """
    unit = critical_density * np.exp(2 * x)
    matter = (table["grhob_t"] + table["grhoc_t"]) / unit
    error = table["EFTc"] / unit - c0
    expansion_rate = np.sqrt(3 / unit) * table["adotoa"]
    weight = np.exp(x) / (1 + table["EFTOmegaV"])
    excess = error - _GRADIENT_TO_KINETIC_FLOOR * numerics.kinetic_floor * matter
    integral = integrate_to_first_node(6 * excess * weight / expansion_rate, x[0] - x[1])
    gamma_2 = 6 * c0 / expansion_rate - integral / weight
    # The error peaks where the neutrinos become non-relativistic.
    relative_errors = (error / matter)[x > _MIN_NEUTRINO_X]
    peak_x, max_error = x[np.argmax(relative_errors)], np.abs(relative_errors).max()
    if not max_error < _MAX_RELATIVE_C_ERROR:
        raise ArithmeticError(f"EFTCAMB's c is off by {max_error:.2g} of the matter density")
    floor = numerics.kinetic_floor + 2 * max_error
    gamma_1 = 1.5 * floor * matter - 3 * c0

    def encode_gamma(name: str, values: Array, *dense_ranges: DenseRange) -> dict[str, Any]:
        nodes = compute_nodes(
            start, _MAX_X, dense_ranges, _MAX_GAMMA_SPACING, numerics.spline_boost
        )
        return encode_spline(name, nodes, _interpolate_to_nodes(x, values, nodes))

    dense_ranges = (
        DenseRange(0, 0, _DENSE_GAMMA_SPACING),
        DenseRange(peak_x, 1, _DENSE_GAMMA_SPACING),
    )
    return encode_gamma("OLGamma1", gamma_1) | encode_gamma("OLGamma2", gamma_2, *dense_ranges)


def _interpolate_to_nodes(x: Array, values: Array, nodes: Array) -> Array:
    """Interpolate `values` from the descending grid `x` to `nodes`."""
    return np.asarray(make_interp_spline(x[::-1], values[::-1], k=5)(nodes))


def _encode_omega(transition: _Transition, start: float, boost: float) -> dict[str, Any]:
    """Return the settings for Omega, which equals the model's from x = `start` onward.

    The rest determines only the run time. EFTCAMB integrates the conformal time from a = 0 by
    Romberg's method, once to today and twice per wavenumber to the turn-on time. That takes up to
    2^25 evaluations unless the integrand is smooth at a = 0, and has about the same value there as
    at the first nodes. So Omega tapers to such a value before `start`.
    """
    Log_aT, sig, M = transition
    centre, taper_centre = math.log(10) * Log_aT, start - math.log(5)
    # Outside the spline, EFTCAMB uses a constant, which is quicker to evaluate.
    end = min(max(centre + _OMEGA_WIDTH_COUNT * sig, start + 1), _MAX_X)
    initial_value = float(compute_transition(np.log([_ROMBERG_RESOLUTION]), *transition)[0][0])
    outside_value = initial_value if end == _MAX_X else M
    # If that constant is far from the initial value, general relativity provides another.
    starts_in_gr = abs(initial_value) < abs(initial_value - outside_value)
    dense_ranges = [
        DenseRange(centre, _OMEGA_WIDTH_COUNT * sig, sig / 4),
        DenseRange(taper_centre + 0.8, 0.8, _TAPER_SPACING),
    ]
    nodes = compute_nodes(taper_centre - 7, end, dense_ranges, _MAX_OMEGA_SPACING, boost)
    omega = compute_transition(nodes, *transition)[0]
    taper = np.exp(-np.exp(2 * (nodes - taper_centre)))
    omega += taper * ((0 if starts_in_gr else outside_value) - omega)
    return {
        "EFTCAMB_back_turn_on": math.exp(nodes[0] + 1e-9) if starts_in_gr else 0.0,
        "OLOmega_null_value": outside_value,
        **encode_spline("OLOmega", nodes, omega),
    }


def _solve_lambda(
    fluids: Any, transition: _Transition, c0: float, start: float
) -> tuple[Array, Array]:
    """Return a descending grid in x that covers `start` to `_MAX_X`, and L on it.

    L is the small difference of the terms of the Friedmann equation, so it is integrated from the
    conservation law instead. That is linear: L' = slope * L + source.
    """
    step = min(_MAX_INTEGRATION_STEP, transition[1] / _MIN_STEPS_PER_WIDTH)
    today_index = math.ceil(_MAX_X / step) + 1
    x = step * (today_index - np.arange(today_index + math.ceil(-start / step) + 2))
    a = np.exp(x)
    densities, unit = fluids.get_background_densities(a), fluids.grhocrit * a**4
    matter = (densities["baryon"] + densities["cdm"]) / unit
    density = matter + (densities["photon"] + densities["neutrino"] + densities["nu"]) / unit
    # The continuity equation gives rho - 3 P = (a^4 rho)' / a^4.
    trace = matter + np.gradient(densities["nu"], -step) / unit

    omega, first, second = compute_transition(x, *transition)
    friedmann_coefficient = 1 + omega + first
    coupling, ratio = first / (2 + 2 * omega + first), (first + second) / friedmann_coefficient
    slope = coupling * (4 - ratio)
    source = coupling * (trace + 2 * c0 - ratio * (density + 2 * c0)) - 6 * c0

    def integrate_to_today(values: Array) -> Array:
        integral = integrate_to_first_node(values, step)
        return np.asarray(integral - integral[today_index])

    factor = np.exp(integrate_to_today(slope))
    value_today = (friedmann_coefficient - density - 2 * c0)[today_index]
    return x, (value_today - integrate_to_today(source * factor)) / factor
