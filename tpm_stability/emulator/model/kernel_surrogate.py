"""The mean of a Gaussian process with a linear trend, evaluated in NumPy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tpm_stability.common.types import Array


class Kernel(NamedTuple):
    """A sum of k squared exponentials, each minus its value at zero, which the trend absorbs.

    Attributes
    ----------
    lengths : numpy.ndarray
        Shape (k, d): the length scale of each term in each coordinate.
    variances : numpy.ndarray
        Shape (k,): the weight of each term.
    """

    lengths: Array
    variances: Array

    def compute_terms(self, first: Array, second: Array) -> Array:
        """Map points of shapes (..., d) and (n, d) to unweighted terms, of shape (..., n, k)."""
        terms: Array = np.expm1((first[..., None, :] - second) ** 2 @ (-0.5 / self.lengths.T**2))
        return terms

    def compute_regressors(self, points: Array, training_points: Array) -> Array:
        """Evaluate the functions of which a prediction is a linear combination.

        Parameters
        ----------
        points, training_points : numpy.ndarray
            Shapes (..., d) and (n, d).

        Returns
        -------
        numpy.ndarray
            Shape (..., n + 1 + d): the kernel at each training point, 1, and the coordinates.
        """
        values = self.compute_terms(points, training_points) @ self.variances
        return np.concatenate([values, np.ones((*points.shape[:-1], 1)), points], axis=-1)


@dataclass(frozen=True)
class KernelSurrogate:
    """A fitted function: ``regressors((point - centre) / widths) @ coefficients @ basis + mean``.

    Attributes
    ----------
    centre, widths : numpy.ndarray
        Shape (d,), in the parameters' units.
    lengths, variances : numpy.ndarray
        The `Kernel`, in units of `widths`.
    training_points : numpy.ndarray
        Shape (n, d), relative to `centre` and in units of `widths`.
    coefficients : numpy.ndarray
        Shape (n + 1 + d, n_components).
    basis : numpy.ndarray
        Shape (n_components, n_outputs), float32: the principal axes.
    mean : numpy.ndarray
        Shape (n_outputs,).
    """

    centre: Array
    widths: Array
    lengths: Array
    variances: Array
    training_points: Array
    coefficients: Array
    basis: Array
    mean: Array

    def __call__(self, points: Array) -> Array:
        """Map `points`, of shape (..., d), to a new array of shape (..., n_outputs)."""
        kernel, scaled = Kernel(self.lengths, self.variances), (points - self.centre) / self.widths
        regressors = kernel.compute_regressors(scaled, self.training_points)
        # The terms of the first product cancel, so only the second can be in single precision.
        return (regressors @ self.coefficients).astype(np.float32) @ self.basis + self.mean
