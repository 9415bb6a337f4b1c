"""Functions of TPM's parameters in which its spectra are close to linear.

They are part of the package format. They are only inputs of a fit, so a fixed cosmology is enough.
"""

import math
from statistics import NormalDist

import numpy as np

from tpm_stability.common.types import Array

# Values of ln a, from the entry of the smallest CMB scales into the horizon to after recombination.
_SHIFT_TIMES = np.array([-13, -11.5, -10, -9, -8, -7, -6, -4.5])
_FORCE_WAVENUMBERS = np.array([[0.04], [0.15]])  # in 1/Mpc
FEATURE_COUNT = len(_SHIFT_TIMES) + len(_FORCE_WAVENUMBERS)

_X = np.linspace(-12, 0, 49)
_MATTER_DENSITY = 0.3 * np.exp(-3 * _X)
_E = _MATTER_DENSITY + 8e-5 * np.exp(-4 * _X) + 0.7
_MATTER_FRACTION = _MATTER_DENSITY / _E
_SQUARED_K_OVER_AH = (4300 * _FORCE_WAVENUMBERS * np.exp(-_X)) ** 2 / _E
_FORCE_WEIGHTS = _MATTER_FRACTION * _SQUARED_K_OVER_AH / (1 + _SQUARED_K_OVER_AH)
# Scales the integrals of the force so that their slope is about that of the shifts.
_FORCE_UNIT = 0.01
# SciPy has this function, but prediction needs only NumPy.
_compute_normal_cdf = np.vectorize(NormalDist().cdf, otypes=[float])


def compute_transition_features(
    Log_aT: Array, sig: Array, M: Array, c: Array | float = -0.01
) -> Array:
    """Compute the features at each point.

    Parameters
    ----------
    Log_aT, sig, M, c : numpy.ndarray
        Shape (..., 1).

    Returns
    -------
    numpy.ndarray
        Shape (..., FEATURE_COUNT). The first are the shift of the Planck mass that is still to come
        at each of `_SHIFT_TIMES`. The last are the integral over ln a of the quasi-static fifth
        force at each of `_FORCE_WAVENUMBERS`, which determines the excess lensing.
    """
    centre = math.log(10) * Log_aT
    shifts = M * _compute_normal_cdf((centre - _SHIFT_TIMES) / sig)
    rate = np.abs(M / sig) / math.sqrt(2 * math.pi) * np.exp(-0.5 * ((_X - centre) / sig) ** 2)
    rate, gradient_term = rate[..., None, :], (3 * rate**2 + 18 * np.abs(c) / _E)[..., None, :]
    mass_term = 9 * rate * _MATTER_FRACTION / _SQUARED_K_OVER_AH
    forces = rate**2 / (gradient_term + mass_term + 1e-300)
    return np.concatenate([shifts, _FORCE_UNIT * np.sum(forces * _FORCE_WEIGHTS, axis=-1)], axis=-1)
