"""A Gaussian process with a flat prior on its linear trend, shared by many outputs.

The covariance is a sum of two squared exponentials, each with one length for each parameter, plus
noise. With only one, a short length in one parameter would make the fit learn the curvature in all
others again at each of its values. The noise has a term that grows with the distance from the
posterior, so that early, distant points give the trend without distorting the fit where it matters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, null_space
from scipy.optimize import minimize

from tpm_stability.common.types import Array
from tpm_stability.emulator.model.kernel_surrogate import Kernel

# A log-normal prior on each length, in units of the posterior's width times sqrt(d).
_PRIOR_LENGTH, _PRIOR_LOG_WIDTH = 4.0, 1.5
_LOG_LENGTH_BOUNDS = (np.log(0.3), np.log(3000.0))
_LOG_NOISE_BOUNDS = (-27.0, 2.0)
_LOG_VARIANCE_BOUNDS, _INITIAL_VARIANCE = (-20.0, 3.0), 0.01
_INITIAL_LOG_NOISE = -14.0
# The outputs are correlated, so the marginal likelihood counts them as this many.
_EFFECTIVE_OUTPUT_COUNT = 5.0
_MAX_ITERATION_COUNT = 100


@dataclass(frozen=True)
class Hyperparameters:
    """The covariance of the process, relative to the variance of its first term.

    Attributes
    ----------
    kernel : Kernel
        Its lengths are in units of the posterior's width in each parameter.
    noise : float
        The variance of the solver's numerical noise.
    distant_noise : float
        The additional variance of a point whose distance factor is 1.
    """

    kernel: Kernel
    noise: float
    distant_noise: float

    @classmethod
    def create_default(cls, dimension: int) -> Hyperparameters:
        """Return the centre of the prior, for `dimension` parameters."""
        noise = float(np.exp(_INITIAL_LOG_NOISE))
        lengths = np.outer([1, 0.5], np.full(dimension, _PRIOR_LENGTH * np.sqrt(dimension)))
        return cls(Kernel(lengths, np.array([1, _INITIAL_VARIANCE])), noise, noise)

    @classmethod
    def from_logs(cls, logs: Array) -> Hyperparameters:
        """Invert `to_logs`."""
        values = np.exp(logs)
        return cls(Kernel(values[:-3].reshape(2, -1), np.append(1, values[-3])), *values[-2:])

    def to_logs(self) -> Array:
        """Return the logarithms of the lengths, of the second variance and of the two noises."""
        lengths, variances = self.kernel
        return np.array(np.log([*lengths.flat, variances[1], self.noise, self.distant_noise]))


def _split_trend(points: Array, distance_factors: Array) -> tuple[Array, Array, Array]:
    """Return the trend's design matrix, a left inverse of it, and a basis of the contrasts.

    A contrast is a combination of the n outputs in which any linear trend cancels. Distant points
    get small weights, so that their large noise does not spoil the conditioning.
    """
    design = np.column_stack([np.ones(len(points)), points])
    weights = (1 + distance_factors[:, None]) ** -0.5
    contrasts = weights * null_space((weights * design).T)
    return design, np.linalg.pinv(weights * design) * weights.T, contrasts


def _compute_precision(covariance: Array, contrasts: Array) -> tuple[Array, float]:
    """Return the inverse of `covariance` on the contrasts, and its log-determinant there."""
    if not contrasts.size:
        return np.zeros_like(covariance), 0.0
    factor = cho_factor(contrasts.T @ covariance @ contrasts)
    return contrasts @ cho_solve(factor, contrasts.T), 2 * np.log(np.diag(factor[0])).sum()


def fit_hyperparameters(
    points: Array, distance_factors: Array, outputs: Array, previous: Hyperparameters
) -> Hyperparameters:
    """Maximize the restricted marginal likelihood, with the overall variance profiled out.

    Parameters
    ----------
    points : numpy.ndarray
        Shape (n, d), in units of the posterior's widths.
    distance_factors : numpy.ndarray
        Shape (n,): the factor of `Hyperparameters.distant_noise` at each point.
    outputs : numpy.ndarray
        Shape (n, m), in units in which their errors matter equally.
    previous : Hyperparameters
        One starting point. The default is the other.

    Returns
    -------
    Hyperparameters
        The best fit, or `previous` if the outputs are linear.
    """
    (design, inverse, contrasts), dimension = (
        _split_trend(points, distance_factors),
        points.shape[1],
    )
    outputs = outputs - design @ (inverse @ outputs)
    if not (contrasts.size and outputs.any()):
        return previous
    outputs = outputs / np.abs(outputs).max()
    default = Hyperparameters.create_default(dimension)
    weight, degrees_of_freedom = _EFFECTIVE_OUTPUT_COUNT / 2, contrasts.shape[1]

    def compute_loss(logs: Array) -> tuple[float, Array]:
        current = Hyperparameters.from_logs(logs)
        lengths, variances = current.kernel
        terms = current.kernel.compute_terms(points, points)
        noises = np.array(
            [np.full(len(points), current.noise), current.distant_noise * distance_factors]
        )
        covariance = terms @ variances + np.diag(noises.sum(0))
        precision, log_determinant = _compute_precision(covariance, contrasts)
        weights = precision @ outputs
        residual = np.sum(weights * outputs)
        # The derivative of the loss with respect to each element of the covariance.
        slope = weight * (precision - degrees_of_freedom / residual * weights @ weights.T)
        products = slope * np.moveaxis((terms + 1) * variances, -1, 0)
        moments = products.sum(2) @ points**2 - np.sum(points * (products @ points), axis=1)
        offsets = np.log(lengths / default.kernel.lengths) / _PRIOR_LOG_WIDTH
        loss = weight * (degrees_of_freedom * np.log(residual) + log_determinant)
        gradient = [
            *(2 * moments / lengths**2 + offsets / _PRIOR_LOG_WIDTH).flat,
            variances[1] * np.sum(slope * terms[..., 1]),
            *noises @ np.diag(slope),
        ]
        return loss + np.sum(offsets**2) / 2, np.array(gradient)

    bounds = [*[_LOG_LENGTH_BOUNDS] * 2 * dimension, _LOG_VARIANCE_BOUNDS, *[_LOG_NOISE_BOUNDS] * 2]
    options = {"maxiter": _MAX_ITERATION_COUNT, "ftol": 1e-5}
    fits = [
        minimize(compute_loss, start.to_logs(), jac=True, bounds=bounds, options=options)
        for start in (previous, default)
    ]
    return Hyperparameters.from_logs(min(fits, key=lambda fit: fit.fun).x)


class GaussianProcess:
    """The process, conditioned on the positions of the training points.

    Parameters
    ----------
    points : numpy.ndarray
        Shape (n, d), in units of the posterior's widths.
    distance_factors : numpy.ndarray
        Shape (n,), as for `fit_hyperparameters`.
    hyperparameters : Hyperparameters
        The covariance.

    Attributes
    ----------
    training_points : numpy.ndarray
        The argument `points`.
    solution : numpy.ndarray
        Shape (n + 1 + d, n): the map from the training outputs to the regressors' coefficients.
    degrees_of_freedom : int
        The number of training points beyond those that fix the trend.
    """

    def __init__(
        self, points: Array, distance_factors: Array, hyperparameters: Hyperparameters
    ) -> None:
        self.hyperparameters = hyperparameters
        self.training_points = points
        noise = hyperparameters.noise + hyperparameters.distant_noise * distance_factors
        self._covariance = self._compute_covariance(points) + np.diag(noise)
        self._design, self._inverse, contrasts = _split_trend(points, distance_factors)
        self.degrees_of_freedom = contrasts.shape[1]
        self._precision, _ = _compute_precision(self._covariance, contrasts)
        residual_map = np.eye(len(points)) - self._covariance @ self._precision
        self.solution = np.vstack([self._precision, self._inverse @ residual_map])

    def _compute_covariance(self, points: Array) -> Array:
        kernel = self.hyperparameters.kernel
        return kernel.compute_terms(points, points) @ kernel.variances

    def compute_coefficients(self, outputs: Array) -> Array:
        """Fit `outputs`, of shape (n, m), and return the regressors' coefficients."""
        # The trend is removed first, since the precision would amplify its rounding errors.
        trend = self._inverse @ outputs
        coefficients: Array = self.solution @ (outputs - self._design @ trend)
        coefficients[len(outputs) :] += trend
        return coefficients

    def estimate_variance(self, outputs: Array) -> float:
        """Estimate the first term's variance, summed over the columns of `outputs`."""
        outputs = outputs - self._design @ (self._inverse @ outputs)
        return abs(np.sum(outputs * (self._precision @ outputs))) / max(self.degrees_of_freedom, 1)

    def compute_error_covariance(self, points: Array) -> Array:
        """Compute the covariance of the prediction errors, without the noise at these points.

        Parameters
        ----------
        points : numpy.ndarray
            Shape (m, d), in units of the posterior's widths.

        Returns
        -------
        numpy.ndarray
            Shape (m, m), relative to `estimate_variance`.
        """
        regressors = self.hyperparameters.kernel.compute_regressors(points, self.training_points)
        weights = regressors @ self.solution
        cross = weights @ regressors[:, : len(self.training_points)].T
        prior = self._compute_covariance(points)
        return np.array(prior - cross - cross.T + weights @ self._covariance @ weights.T)
