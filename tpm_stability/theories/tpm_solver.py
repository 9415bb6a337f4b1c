"""The background and the stability conditions of the reconstructed TPM model.

Throughout, x = ln a, a prime is d/dx, E = H^2/H0^2 and F = 1 + Omega. docs/method.md has the
equations.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from tpm_stability.common.types import Array
from tpm_stability.theories.acoustic_angle import SOUND_HORIZON_START, AcousticAngle
from tpm_stability.theories.fluids import Radiation
from tpm_stability.theories.quadrature import integrate_to_first_node, interpolate_at_redshift

_MAX_LN_A_STEP = 0.025
_MIN_STEPS_PER_WIDTH = 12
MIN_TRANSITION_WIDTH = 1e-3
# The limit on the integral of the tachyonic growth rate over x. At this value, the field's
# amplitude in EFTCAMB is about e^10 times that for the opposite sign of M.
_MAX_TACHYONIC_GROWTH = 20.0


class _Grid(NamedTuple):
    """Uniform steps in x from today backwards. The conditions apply at the first nodes."""

    x: Array
    step: float
    checked_node_count: int
    matter_enthalpy: Array
    radiation_enthalpy: Array


@lru_cache(maxsize=8)
def _build_grid(
    stability_time: float, min_scale_factor: float, halving_count: int, radiation: Radiation
) -> _Grid:
    span = -math.log(stability_time)
    step_count = max(math.ceil(span / _MAX_LN_A_STEP), 4) * 2**halving_count
    step = span / step_count
    x = -step * np.arange(max(step_count, math.ceil(-math.log(min_scale_factor) / step)) + 1)
    return _Grid(x, step, step_count + 1, np.exp(-3 * x), radiation.compute_enthalpy(x))


def compute_transition(x: Array, Log_aT: float, sig: float, M: float) -> tuple[Array, Array, Array]:
    """Return Omega, Omega' and Omega'' at each x, for the parameters that `Background` takes."""
    phase = (x - math.log(10) * Log_aT) / sig
    omega_prime = np.exp(-0.5 * phase * phase) * (M / (sig * math.sqrt(2 * math.pi)))
    return M * ndtr(phase), omega_prime, omega_prime * phase / -sig


class Background:
    """The solution of the TPM background equation at one point.

    Parameters
    ----------
    Log_aT : float
        log10 of the scale factor at the centre of the transition.
    sig : float
        The width of the transition in ln a, at least `MIN_TRANSITION_WIDTH`.
    M : float
        The fractional change of the squared Planck mass across the transition.
    c : float
        The constant EFT function c, in units of 3 H0^2.
    H0 : float or AcousticAngle
        The Hubble constant in km/s/Mpc, or the angle that determines it.
    ommh2 : float
        Omega h^2 of the baryons and the cold dark matter.
    radiation : Radiation
        The photons and the neutrinos.
    stability_time : float, optional
        The smallest scale factor at which the conditions are checked.
    check_ghost, check_gradient, check_tachyon : bool, optional
        Whether to apply each condition.
    min_scale_factor : float, optional
        The solution extends back to this or to `stability_time`, whichever is smaller.

    Attributes
    ----------
    H0 : float
        The Hubble constant, in km/s/Mpc.
    instability : str
        The condition that is violated and the first scale factor at which it is, or ``""`` for a
        stable model. The methods are valid only for a stable model.

    Raises
    ------
    ValueError
        If an input is not finite, if `H0` or `sig` is too small, or if no H0 gives the angle.
    ArithmeticError
        If there is no solution before `stability_time`, or if the equation is singular.
    """

    def __init__(
        self,
        *,
        Log_aT: float,
        sig: float,
        M: float,
        c: float,
        H0: float | AcousticAngle,
        ommh2: float,
        radiation: Radiation,
        stability_time: float = 1e-10,
        check_ghost: bool = True,
        check_gradient: bool = True,
        check_tachyon: bool = False,
        min_scale_factor: float = 1.0,
    ) -> None:
        angle = None
        if isinstance(H0, AcousticAngle):
            angle, H0 = H0, H0.H0_range[1]
            min_scale_factor = min(min_scale_factor, SOUND_HORIZON_START)
        self.H0 = H0
        if not (sig >= MIN_TRANSITION_WIDTH and H0 > 0 and math.isfinite(Log_aT + M + c + ommh2)):
            raise ValueError(
                f"TPM needs finite inputs, H0 > 0 and sig >= {MIN_TRANSITION_WIDTH}; got "
                f"Log_aT = {Log_aT:g}, sig = {sig:g}, M = {M:g}, c = {c:g}, H0 = {H0:g}, "
                f"ombh2 + omch2 = {ommh2:g}"
            )
        halving_count = max(0, math.ceil(math.log2(_MAX_LN_A_STEP * _MIN_STEPS_PER_WIDTH / sig)))
        self._grid = grid = _build_grid(stability_time, min_scale_factor, halving_count, radiation)

        omega, omega_prime, omega_second = compute_transition(grid.x, Log_aT, sig, M)
        planck_mass = 1 + omega
        derivative_coefficient = planck_mass + 0.5 * omega_prime
        self.instability = self._describe_violation(
            planck_mass, "ghost instability (negative Planck mass)"
        )
        if self.instability:
            return
        if min(derivative_coefficient.min(), planck_mass.min()) <= 0:
            raise ArithmeticError("the TPM background equation is singular")

        # With A = derivative_coefficient, the equation is A E' + (Omega'' - Omega') E = -source,
        # and its integrating factor is A * weight.
        enthalpy = 3e4 * (ommh2 * grid.matter_enthalpy + grid.radiation_enthalpy)
        weight = derivative_coefficient * np.exp(
            3 * integrate_to_first_node(omega_prime / derivative_coefficient, grid.step)
        )

        def solve_equation(source: Array, value_today: float) -> Array:
            integral = integrate_to_first_node(source * weight, grid.step)
            constant = value_today * derivative_coefficient[0] ** 2
            return np.asarray((constant + integral) / (derivative_coefficient * weight))

        if angle:
            # The equation is linear, so H^2 is a fluid term plus H0^2 times a vacuum term.
            terms = solve_equation(enthalpy, 0), solve_equation(np.array(6 * c), 1)
            self.H0 = H0 = angle.solve_hubble_constant(grid.x, *terms)
        source = enthalpy / H0**2 + 6 * c
        E = solve_equation(source, 1)
        self._E = E
        self.instability = self._describe_violation(
            E, "instability of the background (negative H^2)"
        )
        if self.instability:
            return
        if E.min() <= 0:
            raise ArithmeticError("H^2 is negative before the stability time")
        self._log_E_prime = (omega_prime - omega_second - source / E) / derivative_coefficient

        alpha_M = omega_prime / planck_mass
        u = 3 * c / (E * planck_mass)
        kinetic_term = 3 * (alpha_M + 2 * u) ** 2 - 4 * u
        if check_ghost:
            self.instability = self._describe_violation(kinetic_term, "ghost instability")
        if check_gradient and not self.instability:
            gradient_term = 3 * alpha_M**2 + 4 * u * (alpha_M - u + 0.5 * self._log_E_prime)
            self.instability = self._describe_violation(gradient_term, "gradient instability")
        if check_tachyon and M > 0 and not self.instability:
            # The field's squared mass over H^2 is alpha_M R' / (H^2 kinetic_term), where the
            # curvature R falls as the matter density does.
            driving_term = (
                alpha_M * (9e4 * ommh2 / H0**2) * grid.matter_enthalpy / (E * planck_mass)
            )
            growth_rate = np.sqrt(driving_term / np.maximum(kinetic_term, 1e-300))
            growth_rate[grid.checked_node_count :] = 0
            growth = grid.step * growth_rate[::-1].cumsum()[::-1]
            self.instability = self._describe_violation(
                _MAX_TACHYONIC_GROWTH - growth, "tachyonic instability"
            )

    def compute_expansion_rate(self, z: Array) -> Array:
        """Return H / H0 at each redshift in `z`."""
        return np.exp(
            0.5 * interpolate_at_redshift(z, self._grid.step, self._log_E, self._log_E_prime)
        )

    def compute_comoving_distance(self, z: Array) -> Array:
        """Return the comoving distance to each redshift in `z`, in units of c / H0."""
        return interpolate_at_redshift(z, self._grid.step, *self._distance_and_derivative)

    def _describe_violation(self, condition: Array, name: str) -> str:
        """Return `name` and the first scale factor at which `condition` < 0, or else ``""``."""
        indices = np.flatnonzero(condition[: self._grid.checked_node_count] < 0)
        return f"{name} from a = {math.exp(self._grid.x[indices[-1]]):.2g}" if indices.size else ""

    @cached_property
    def _log_E(self) -> Array:
        return np.log(self._E)

    @cached_property
    def _distance_and_derivative(self) -> tuple[Array, Array]:
        hubble_radius = np.exp(-self._grid.x) / np.sqrt(self._E)
        return integrate_to_first_node(hubble_radius, self._grid.step), -hubble_radius
