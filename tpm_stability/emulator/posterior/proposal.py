"""Mixtures of Student's t distributions, fitted to samples of a posterior."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from tpm_stability.common.types import Array

_MAX_COMPONENT_COUNT = 6
_MAX_FIT_POINT_COUNT = 2000
# In the mean log-density of held-out points.
_MIN_SCORE_GAIN = 0.05
_OVERALL_WEIGHT = 0.1
_DEGREES_OF_FREEDOM = 12.0


def compute_cholesky(points: Array) -> Array:
    """Compute the lower Cholesky factor of the covariance of `points`, of shape (n, d)."""
    covariance = np.atleast_2d(np.cov(points.T))
    floor = 1e-9 * np.diag(covariance) + (1e-13 * np.abs(points).max(0)) ** 2 + 1e-300
    return np.linalg.cholesky(covariance + np.diag(floor))


def whiten_points(points: Array, centre: Array, cholesky: Array) -> Array:
    """Return `points`, of shape (n, d), relative to `centre` and in units of `cholesky`."""
    return np.array(solve_triangular(cholesky, (points - centre).T, lower=True).T)


@dataclass(frozen=True)
class StudentMixture:
    """A mixture of k multivariate t distributions in d dimensions.

    Attributes
    ----------
    weights : numpy.ndarray
        Shape (k,).
    centres : numpy.ndarray
        Shape (k, d).
    choleskys : numpy.ndarray
        Shape (k, d, d): the lower Cholesky factors of the scale matrices.
    degrees_of_freedom : float
        The same for all components.
    """

    weights: Array
    centres: Array
    choleskys: Array
    degrees_of_freedom: float = _DEGREES_OF_FREEDOM

    @classmethod
    def fit_points(cls, points: Array, rng: np.random.Generator) -> Self:
        """Fit as many components as held-out points support, and one more to all points.

        Parameters
        ----------
        points : numpy.ndarray
            Shape (n, d). Repeated rows must be adjacent, so that few are split by the hold-out.
        rng : numpy.random.Generator
            Seeds the fit.

        Returns
        -------
        StudentMixture
            The fit.
        """
        centre, cholesky = points.mean(0), compute_cholesky(points)
        whitened = whiten_points(
            points[:: 1 + len(points) // _MAX_FIT_POINT_COUNT], centre, cholesky
        )
        training, held_out = np.split(whitened, [len(whitened) * 2 // 3])
        best_fit, best_score = None, -np.inf
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for count in range(1, min(_MAX_COMPONENT_COUNT, len(training) // 10) + 1):
                seed = int(rng.integers(2**31))
                fit = GaussianMixture(count, reg_covar=1e-5, max_iter=25, random_state=seed)
                # Two modes that are not along the first split can need a third component.
                if (score := fit.fit(training).score(held_out)) > best_score + _MIN_SCORE_GAIN:
                    best_fit, best_score = fit, score
                elif count > 2:
                    break
            if best_fit is None or best_fit.n_components == 1:
                return cls(np.ones(1), centre[None], cholesky[None])
            best_fit.set_params(warm_start=True).fit(whitened)
        return cls(
            np.append((1 - _OVERALL_WEIGHT) * best_fit.weights_, _OVERALL_WEIGHT),
            np.vstack([best_fit.means_ @ cholesky.T + centre, centre]),
            np.concatenate([cholesky @ np.linalg.cholesky(best_fit.covariances_), cholesky[None]]),
        )

    def draw_points(self, point_count: int, rng: np.random.Generator) -> Array:
        """Draw `point_count` independent points with `rng`."""
        indices = rng.choice(len(self.weights), point_count, p=self.weights)
        offsets = rng.standard_normal((point_count, self.centres.shape[1]))
        degree_count = self.degrees_of_freedom
        offsets *= np.sqrt(degree_count / rng.chisquare(degree_count, point_count))[:, None]
        return np.array(
            self.centres[indices] + np.einsum("nij,nj->ni", self.choleskys[indices], offsets)
        )

    def compute_log_density(self, points: Array) -> Array:
        """Evaluate the log-density at `points`, of shape (n, d), up to a constant."""
        degree_count, terms = self.degrees_of_freedom, []
        for weight, centre, cholesky in zip(
            self.weights, self.centres, self.choleskys, strict=True
        ):
            radii_squared = np.sum(whiten_points(points, centre, cholesky) ** 2, axis=1)
            log_kernel = -(degree_count + len(centre)) / 2 * np.log1p(radii_squared / degree_count)
            terms.append(np.log(weight) - np.log(np.diag(cholesky)).sum() + log_kernel)
        return np.array(logsumexp(terms, axis=0))
