"""The choice of the next solver calls."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.proposal import compute_cholesky, whiten_points


def select_informative_rows(covariances: list[tuple[Array, float]], count: int) -> list[int]:
    """Choose points one at a time, each to lower the summed predictive variance the most.

    Parameters
    ----------
    covariances : list of tuple[numpy.ndarray, float]
        The result of `EmulatorFit.compute_error_covariances` at m points of the posterior.
    count : int
        The number of points to choose.

    Returns
    -------
    list of int
        At most `count` distinct indices of those points.
    """
    matrices = [(matrix.copy(), noise + 1e-300) for matrix, noise in covariances]
    rows: list[int] = []
    for _ in range(min(count, len(matrices[0][0]))):
        gains = np.sum(
            [
                np.sum(matrix**2, 0) / (np.abs(np.diag(matrix)) + noise)
                for matrix, noise in matrices
            ],
            axis=0,
        )
        gains[rows] = -1
        rows.append(row := int(np.argmax(gains)))
        for matrix, noise in matrices:
            matrix -= np.outer(matrix[row], matrix[row] / (abs(matrix[row, row]) + noise))
    return rows


def iter_farthest_rows(candidates: Array, known_points: Array) -> Iterator[int]:
    """Yield points one at a time, each the farthest from the known ones and from those before it.

    Parameters
    ----------
    candidates : numpy.ndarray
        Shape (m, d). Distances are in units of their covariance.
    known_points : numpy.ndarray
        Shape (n, d), with n > 0.

    Yields
    ------
    int
        The index of each candidate that differs from all of those points.
    """
    centre, cholesky = candidates[0], compute_cholesky(candidates)
    whitened, known = (whiten_points(x, centre, cholesky) for x in (candidates, known_points))
    distances = KDTree(known).query(whitened)[0]
    while distances[row := int(np.argmax(distances))] > 0:
        yield row
        distances = np.minimum(distances, np.linalg.norm(whitened - whitened[row], axis=1))
