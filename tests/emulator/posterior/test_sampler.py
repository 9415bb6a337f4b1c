"""The population sampler, on densities with known moments."""

import numpy as np
import pytest

from tpm_stability.emulator.posterior.proposal import StudentMixture
from tpm_stability.emulator.posterior.sampler import PopulationSampler


def create_sampler(compute_logposts, dimension, lower_limit=-np.inf):
    rng = np.random.default_rng(0)
    return PopulationSampler(compute_logposts, lambda x: x[:, 0] > lower_limit, dimension, rng)


def create_reference(dimension, centre, width):
    return StudentMixture(
        np.ones(1), np.full((1, dimension), centre), width * np.eye(dimension)[None], 3
    )


@pytest.mark.parametrize("temperature", [1, 3])
def test_anneal_from_reaches_a_distant_correlated_gaussian(temperature):
    cholesky = np.tril(np.ones((12, 12))) * np.logspace(-2, 0, 12)[:, None]
    whitening = np.linalg.inv(cholesky).T
    sampler = create_sampler(lambda x: -0.5 * np.sum((x @ whitening) ** 2, axis=1), 12)
    particles = sampler.anneal_from(create_reference(12, 5.0, 0.5), temperature)
    whitened = sampler.collect_sample(particles, 30).history.points @ whitening
    assert np.abs(whitened.mean(0)).max() < 0.2 * np.sqrt(temperature)
    assert whitened.var(0).mean() == pytest.approx(temperature, rel=0.1)


def test_equilibrate_points_weights_separated_modes():
    def compute_logposts(x):
        first, second = (-0.5 * np.sum((x - centre) ** 2, axis=1) for centre in (-10, 10))
        return np.logaddexp(first, second + np.log(4))

    sampler = create_sampler(compute_logposts, 3)
    start = np.random.default_rng(0).normal(size=(400, 3)) + np.repeat([-10, 10], 200)[:, None]
    particles = sampler.equilibrate_points(start, 1)
    points = sampler.collect_sample(particles, 30).history.points
    assert np.mean(points[:, 0] > 0) == pytest.approx(0.8, abs=0.05)


def test_collect_sample_reports_the_proposals_outside_the_support():
    sampler = create_sampler(lambda x: -0.5 * np.sum(x**2, axis=1), 2, lower_limit=0)
    sample = sampler.collect_sample(sampler.anneal_from(create_reference(2, 1.0, 1.0), 1), 30)
    assert sample.unsupported_points[:, 0].max() <= 0 < sample.history.points[:, 0].min()
    assert sample.history.points[:, 0].mean() == pytest.approx(np.sqrt(2 / np.pi), abs=0.05)
