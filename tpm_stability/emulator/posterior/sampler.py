"""Sequential Monte Carlo on the emulated posterior, which changes from round to round."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array, Mask
from tpm_stability.emulator.posterior.proposal import (
    StudentMixture,
    compute_cholesky,
    whiten_points,
)

_MIN_PARTICLE_COUNT, _PARTICLES_PER_DIMENSION = 200, 16
_STAGE_SAMPLE_FRACTION = 0.4
_MIN_REWEIGHTING_SAMPLE_FRACTION = 0.1
_MAX_STAGE_COUNT = 200
_MAX_DRAW_BATCH_COUNT = 100
_REFIT_INTERVAL, _DIMENSIONS_PER_STEP = 3, 3
# The growth of the log-volume below which the particles count as no longer expanding.
_MAX_LOG_GROWTH = 0.25
# The correlation with the starting positions at which moves stop, and the most steps to take.
_STAGE_MIXING, _ROUND_MIXING, _FINAL_MIXING = (0.5, 20), (0.4, 40), (0.25, 80)


@dataclass(frozen=True)
class Population:
    """Points of a tempered posterior, with equal weights.

    Attributes
    ----------
    points : numpy.ndarray
        Shape (n, D), for all D sampled parameters.
    logposts : numpy.ndarray
        Shape (n,): the log-posterior at temperature 1.
    temperature : float
        The points follow the posterior to the power of 1 / temperature.
    """

    points: Array
    logposts: Array
    temperature: float

    def select_rows(self, rows: Any) -> Population:
        """Return the points at `rows`, which is a slice, a mask or an array of indices."""
        return Population(self.points[rows], self.logposts[rows], self.temperature)

    def select_distinct(self, rng: np.random.Generator) -> Population:
        """Return each distinct point once, in a random order."""
        return self.select_rows(rng.permutation(np.unique(self.points, True, axis=0)[1]))


@dataclass(frozen=True)
class Sample:
    """The states of a population over several steps.

    Attributes
    ----------
    history : Population
        All states, with those of one particle adjacent.
    particles : Population
        The last state of each particle.
    unsupported_points : numpy.ndarray
        Shape (m, D): proposals that were rejected only because they are outside the support.
        Each has about the same posterior weight as a distinct point of `history`.
    """

    history: Population
    particles: Population
    unsupported_points: Array


def _compute_sample_fraction(log_weights: Array) -> float:
    if not np.isfinite(log_weights).any():
        return 0.0
    return float(1 / np.sum(softmax(log_weights) ** 2) / len(log_weights))


class PopulationSampler:
    """Moves particles by differential evolution, and by draws from a mixture fitted to them.

    Parameters
    ----------
    compute_logposts : callable
        From points of shape (n, D) to their log-posteriors, which ignore the support.
    find_supported : callable
        From points to whether the theory is expected to accept them.
    dimension : int
        D.
    rng : numpy.random.Generator
        The source of all randomness.

    Attributes
    ----------
    particle_count : int
        The size of a population.
    """

    def __init__(
        self,
        compute_logposts: Callable[[Array], Array],
        find_supported: Callable[[Array], Mask],
        dimension: int,
        rng: np.random.Generator,
    ) -> None:
        self._compute_logposts, self._find_supported = compute_logposts, find_supported
        self._rng, self._independent_fraction, self._jump_scale = rng, 0.5, 1.0
        self.particle_count = max(_MIN_PARTICLE_COUNT, _PARTICLES_PER_DIMENSION * dimension)

    def evaluate_points(self, points: Array, temperature: float) -> Population:
        """Return `points` as a population, with a log-posterior of -inf outside the support."""
        logposts, is_supported = np.full(len(points), -np.inf), self._find_supported(points)
        logposts[is_supported] = self._compute_logposts(points[is_supported])
        return Population(points, logposts, temperature)

    def anneal_from(self, reference: StudentMixture, temperature: float) -> Population:
        """Sample the posterior, through geometric means of it and of a known distribution.

        Parameters
        ----------
        reference : StudentMixture
            Where to start.
        temperature : float
            That of the result.

        Returns
        -------
        Population
            The particles.

        Raises
        ------
        UserError
            If the posterior is zero at nearly all draws from `reference`.
        """
        population, beta = self._draw_valid_points(reference, temperature), 0.0
        for _ in range(_MAX_STAGE_COUNT):
            log_ratios = population.logposts / temperature
            log_ratios -= reference.compute_log_density(population.points)
            step = self._choose_annealing_step(log_ratios, 1 - beta)
            population, beta = self._resample_particles(population, step * log_ratios), beta + step
            if beta > 1 - 1e-9:
                break
            population = self._move_particles(population, *_STAGE_MIXING, reference, beta).particles
        return self._move_particles(population, *_ROUND_MIXING).particles

    def _draw_valid_points(self, reference: StudentMixture, temperature: float) -> Population:
        points, logposts = [], []
        for _ in range(_MAX_DRAW_BATCH_COUNT):
            draws = self.evaluate_points(reference.draw_points(self.particle_count, self._rng), 1)
            is_valid = np.isfinite(draws.logposts)
            points += list(draws.points[is_valid])
            logposts += list(draws.logposts[is_valid])
            if len(points) >= self.particle_count:
                break
        if len(points) < self.particle_count // 4:
            raise UserError(
                "The emulated posterior is zero at nearly all points around 'ref'. Set each 'ref' "
                "to a region that the priors, the theory and the likelihoods accept."
            )
        return Population(np.array(points), np.array(logposts), temperature)

    @staticmethod
    def _choose_annealing_step(log_ratios: Array, max_step: float) -> float:
        def compute_excess(log_step: float) -> float:
            return _compute_sample_fraction(np.exp(log_step) * log_ratios) - _STAGE_SAMPLE_FRACTION

        if compute_excess(np.log(max_step)) >= 0:
            return max_step
        return float(np.exp(brentq(compute_excess, -740, np.log(max_step), xtol=0.01)))

    def _resample_particles(self, population: Population, log_weights: Array) -> Population:
        quantiles = (np.arange(self.particle_count) + self._rng.random()) / self.particle_count
        cumulative = np.cumsum(softmax(log_weights))
        return population.select_rows(np.searchsorted(cumulative, quantiles * cumulative[-1]))

    def update_population(self, population: Population, temperature: float) -> Population:
        """Follow a change of the posterior, of its support or of the temperature.

        Parameters
        ----------
        population : Population
            The particles before the change.
        temperature : float
            That of the result.

        Returns
        -------
        Population
            The particles.
        """
        current = self.evaluate_points(population.points, temperature)
        log_weights = current.logposts / temperature - population.logposts / population.temperature
        if _compute_sample_fraction(log_weights) > _MIN_REWEIGHTING_SAMPLE_FRACTION:
            return self._move_particles(
                self._resample_particles(current, log_weights), *_ROUND_MIXING
            ).particles
        fit = StudentMixture.fit_points(population.points, self._rng)
        return self.anneal_from(
            StudentMixture(fit.weights, fit.centres, 1.5 * fit.choleskys, 4), temperature
        )

    def equilibrate_points(self, points: Array, temperature: float) -> Population:
        """Move `points`, of shape (n, D), until they follow the posterior at `temperature`."""
        population = self.evaluate_points(points, temperature)
        population = self._resample_particles(
            population, np.where(population.logposts > -np.inf, 0, -np.inf)
        )
        return self._move_particles(population, *_FINAL_MIXING).particles

    def collect_sample(self, population: Population, step_count: int) -> Sample:
        """Move `population` for `step_count` steps, and return its states."""
        return self._move_particles(population, -1, step_count)

    def _move_particles(
        self,
        population: Population,
        max_correlation: float,
        max_step_count: int,
        reference: StudentMixture | None = None,
        beta: float = 1.0,
    ) -> Sample:
        """Take Metropolis-Hastings steps on ``posterior**(beta / T) * reference**(1 - beta)``."""
        points, logposts = population.points.copy(), population.logposts.copy()
        start, temperature = np.column_stack([points, logposts]), population.temperature

        def compute_log_target(points: Array, logposts: Array) -> Array:
            log_target = beta * logposts / temperature
            if reference:
                log_target += (1 - beta) * reference.compute_log_density(points)
            return log_target

        min_step_count = points.shape[1] / _DIMENSIONS_PER_STEP
        states, unsupported_points = [start], []
        for step in range(max_step_count):
            if step % _REFIT_INTERVAL == 0:
                recent = np.stack(states[len(states) // 2 :], 1)[..., :-1]
                mixture = StudentMixture.fit_points(recent.reshape(-1, points.shape[1]), self._rng)
            proposals, log_ratios, is_independent = self._propose_points(points, mixture)
            new_logposts = self._compute_logposts(proposals)
            log_ratios += compute_log_target(proposals, new_logposts)
            log_ratios -= compute_log_target(points, logposts)
            is_accepted = log_ratios > -self._rng.standard_exponential(len(points))
            is_supported = self._find_supported(proposals)
            unsupported_points.append(proposals[is_accepted & ~is_supported])
            is_accepted &= is_supported
            points[is_accepted] = proposals[is_accepted]
            logposts[is_accepted] = new_logposts[is_accepted]
            states.append(np.column_stack([points, logposts]))
            self._adapt_proposal(is_accepted, is_independent)
            if step + 1 >= min_step_count and _is_mixed(states, max_correlation):
                break
        history = np.stack(states[1:], 1).reshape(-1, start.shape[1])
        return Sample(
            Population(history[:, :-1], history[:, -1], temperature),
            Population(points, logposts, temperature),
            np.concatenate(unsupported_points),
        )

    def _propose_points(self, points: Array, mixture: StudentMixture) -> tuple[Array, Array, Mask]:
        rng, (count, dimension) = self._rng, points.shape
        first, second = rng.integers(count, size=(2, count))
        scales = self._jump_scale * 1.7 / np.sqrt(dimension) * np.exp(rng.normal(0, 0.5, count))
        jumps = scales[:, None] * (points[first] - points[second])
        jumps += 1e-4 * points.std(0) * rng.standard_normal(points.shape)
        is_independent = rng.random((count,)) < self._independent_fraction
        proposals = np.where(
            is_independent[:, None], mixture.draw_points(count, rng), points + jumps
        )
        log_ratios = mixture.compute_log_density(points) - mixture.compute_log_density(proposals)
        return proposals, np.where(is_independent, log_ratios, 0.0), is_independent

    def _adapt_proposal(self, is_accepted: Mask, is_independent: Mask) -> None:
        independent_rate, jump_rate = (
            (np.sum(is_accepted & mask) + 0.25) / (mask.sum() + 1)
            for mask in (is_independent, ~is_independent)
        )
        self._independent_fraction = float(np.clip(4 * independent_rate, 0.2, 0.8))
        self._jump_scale = float(np.clip(self._jump_scale * np.exp(jump_rate - 0.25), 0.01, 1.5))


def _is_mixed(states: list[Array], max_correlation: float) -> bool:
    """Return whether the particles have left their start, and have stopped expanding.

    A population that is too narrow accepts draws from its own fit, so it decorrelates too early.
    """
    first, middle, last = (states[index][:, :-1] for index in (0, len(states) // 2, -1))
    cholesky = compute_cholesky(last)
    log_growth = np.log(np.diag(cholesky) / np.diag(compute_cholesky(middle))).sum()
    first, last = (whiten_points(points, points.mean(0), cholesky) for points in (first, last))
    norms = np.linalg.norm(first, axis=0) * np.linalg.norm(last, axis=0) + 1e-300
    correlation = np.max(np.sum(first * last, axis=0) / norms)
    return bool(correlation < max_correlation and log_growth < _MAX_LOG_GROWTH)
