"""Integration and interpolation on a uniform, descending grid in x = ln a."""

import numpy as np

from tpm_stability.common.types import Array


def integrate_to_first_node(values: Array, step: float) -> Array:
    """Integrate from each node up to the first, using the cubic through every four nodes."""
    increments = np.empty_like(values)
    increments[0] = 0.0
    increments[2:-1] = np.correlate(values, (-1.0, 13.0, 13.0, -1.0))
    increments[1] = 9 * values[0] + 19 * values[1] - 5 * values[2] + values[3]
    increments[-1] = 9 * values[-1] + 19 * values[-2] - 5 * values[-3] + values[-4]
    return increments.cumsum() * (step / 24)


def interpolate_at_redshift(z: Array, step: float, values: Array, slopes: Array) -> Array:
    """Evaluate a cubic Hermite spline. SciPy's takes longer to build than a background solution.

    Parameters
    ----------
    z : numpy.ndarray
        Shape (m,): the redshifts.
    step : float
        The spacing of the grid, whose first node is x = 0.
    values, slopes : numpy.ndarray
        Shape (n,): the function and its derivative with respect to x.

    Returns
    -------
    numpy.ndarray
        Shape (m,).
    """
    position = np.log1p(z) / step
    index = np.minimum(position.astype(int), len(values) - 2)
    t = position - index
    delta = values[index + 1] - values[index]
    left, right = -step * slopes[index] - delta, step * slopes[index + 1] + delta
    return values[index] + t * (delta + (1 - t) * ((1 - t) * left + t * right))
