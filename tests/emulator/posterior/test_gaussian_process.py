"""The Gaussian process, and the choice of new points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tpm_stability.emulator.posterior.acquisition import select_informative_rows
from tpm_stability.emulator.posterior.gaussian_process import (
    GaussianProcess,
    Hyperparameters,
    fit_hyperparameters,
)


def predict_outputs(process, outputs, points):
    regressors = process.hyperparameters.kernel.compute_regressors(points, process.training_points)
    return regressors @ process.compute_coefficients(outputs)


def fit_process(points, outputs, distance_factors=None):
    distance_factors = np.zeros(len(points)) if distance_factors is None else distance_factors
    default = Hyperparameters.create_default(points.shape[1])
    return GaussianProcess(
        points, distance_factors, fit_hyperparameters(points, distance_factors, outputs, default)
    )


def compute_outputs(points):
    return np.column_stack([np.exp(points[:, 0] / 3), np.sin(points[:, 0] / 2) + points[:, 1]])


@given(st.integers(1, 6), st.integers(0, 20), st.integers(0, 1000))
def test_gaussian_process_extrapolates_a_linear_function(dimension, extra_count, seed):
    rng = np.random.default_rng(seed)
    points, slopes = (
        rng.normal(size=(dimension + 1 + extra_count, dimension)),
        rng.normal(size=(dimension, 2)),
    )
    process = GaussianProcess(
        points, rng.exponential(size=len(points)) ** 8, Hyperparameters.create_default(dimension)
    )
    distant_points = 100 * rng.normal(size=(5, dimension))
    predicted = predict_outputs(process, 7 + points @ slopes, distant_points)
    assert predicted == pytest.approx(7 + distant_points @ slopes, abs=1e-3)


def test_fit_hyperparameters_finds_the_nonlinear_parameter_and_the_noise():
    rng = np.random.default_rng(0)
    points, test_points = rng.normal(size=(2, 80, 3))
    outputs = compute_outputs(points) + 0.01 * rng.normal(size=(80, 2))
    process = fit_process(points, outputs)
    lengths, variance = (
        process.hyperparameters.kernel.lengths[0],
        process.estimate_variance(outputs),
    )
    assert lengths[0] < lengths[1:].min() / 3
    assert variance * process.hyperparameters.noise == pytest.approx(2e-4, rel=0.4)
    errors = predict_outputs(process, outputs, test_points) - compute_outputs(test_points)
    predicted_variance = variance * np.diag(process.compute_error_covariance(test_points)).mean()
    assert 0.2 < np.sum(errors**2, axis=1).mean() / predicted_variance < 5


def test_fit_hyperparameters_discounts_distant_points():
    rng = np.random.default_rng(0)
    points, test_points = rng.normal(size=(2, 30, 3))
    points[:4] *= 40
    outputs, distance_factors = compute_outputs(points), (np.sum(points**2, axis=1) / 12) ** 3
    discounted_error, plain_error = (
        np.std(
            predict_outputs(fit_process(points, outputs, values), outputs, test_points)
            - compute_outputs(test_points)
        )
        for values in (distance_factors, None)
    )
    assert discounted_error < plain_error / 3


def test_select_informative_rows_beats_random_points():
    rng = np.random.default_rng(0)
    points, candidates = rng.normal(size=(4, 3)), rng.normal(size=(200, 3))

    def compute_covariance(rows):
        training_points = np.vstack([points, candidates[rows]])
        process = GaussianProcess(
            training_points, np.zeros(len(training_points)), Hyperparameters.create_default(3)
        )
        return process.compute_error_covariance(candidates)

    rows = select_informative_rows([(compute_covariance([]), 1e-6)], 8)
    random_variances = [compute_covariance(rng.choice(200, 8, False)).trace() for _ in range(20)]
    assert len(set(rows)) == 8
    assert compute_covariance(rows).trace() < min(random_variances)
