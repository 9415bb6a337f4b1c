"""The Hubble constant that gives CosmoMC's approximation to the acoustic angle."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from tpm_stability.common.types import Array
from tpm_stability.theories.quadrature import integrate_to_first_node, interpolate_at_redshift

# These two have CAMB's values.
DEFAULT_H0_RANGE = (10, 100)
SOUND_HORIZON_START = 1e-8
_LOG_H0_TOLERANCE = 1e-7


class AcousticAngle(NamedTuple):
    """A value of CAMB's input ``cosmomc_theta``, with the quantities that define it.

    Attributes
    ----------
    theta : float
        The sound horizon at decoupling over the comoving distance to it.
    ombh2 : float
        Omega h^2 of the baryons.
    omdmh2 : float
        Omega h^2 of the cold dark matter and the massive neutrinos.
    H0_range : sequence of float
        The limits of the search, in km/s/Mpc.
    """

    theta: float
    ombh2: float
    omdmh2: float
    H0_range: Sequence[float]

    def solve_hubble_constant(self, x: Array, fluid_term: Array, vacuum_term: Array) -> float:
        """Find the H0 for which a background with H^2 = fluid_term + H0^2 vacuum_term has theta.

        Parameters
        ----------
        x : numpy.ndarray
            Shape (n,): ln a, in equal steps from 0 back to `SOUND_HORIZON_START` or earlier.
        fluid_term, vacuum_term : numpy.ndarray
            Shape (n,).

        Returns
        -------
        float
            H0, in km/s/Mpc.

        Raises
        ------
        ValueError
            If there is no solution in `H0_range`.
        """
        if not min(self.theta, self.ombh2, self.ombh2 + self.omdmh2) > 0:
            raise ValueError(
                f"cosmomc_theta and the densities must be positive; got cosmomc_theta = "
                f"{self.theta:g}, ombh2 = {self.ombh2:g}, omch2 + omnuh2 = {self.omdmh2:g}"
            )
        step, a = -x[1], np.exp(x)
        redshifts = np.array([self._compute_decoupling_redshift(), 1 / SOUND_HORIZON_START - 1])
        sound_speed = (3 + 9e4 * self.ombh2 * a) ** -0.5

        def integrate_to_redshifts(values: Array) -> Array:
            integral = integrate_to_first_node(values, step)
            return interpolate_at_redshift(redshifts, step, integral, -values)

        def compute_residual(log_H0: float) -> float:
            radius = 1 / (a * np.sqrt(fluid_term + math.exp(2 * log_H0) * vacuum_term))
            late_horizon, total_horizon = integrate_to_redshifts(radius * sound_speed)
            return float(
                np.log(
                    (total_horizon - late_horizon) / integrate_to_redshifts(radius)[0] / self.theta
                )
            )

        low, high = self.H0_range
        try:
            with np.errstate(invalid="raise"):
                log_H0 = brentq(compute_residual, *np.log([low, high]), xtol=_LOG_H0_TOLERANCE)
        except (ValueError, FloatingPointError) as error:
            raise ValueError(
                f"no H0 in theta_H0_range = [{low:g}, {high:g}] gives cosmomc_theta = "
                f"{self.theta:g} (which is theta_MC_100 / 100)"
            ) from error
        return math.exp(log_H0)

    def _compute_decoupling_redshift(self) -> float:
        """Evaluate the fit of Hu and Sugiyama (1996)."""
        amplitude = 0.0783 * self.ombh2**-0.238 / (1 + 39.5 * self.ombh2**0.763)
        exponent = 0.560 / (1 + 21.1 * self.ombh2**1.81)
        matter_factor = 1 + amplitude * (self.omdmh2 + self.ombh2) ** exponent
        return float(1048 * (1 + 0.00124 * self.ombh2**-0.738) * matter_factor)
