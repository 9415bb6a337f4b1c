"""Checks of a finished chain: its region against the validated one, and its support."""

from pathlib import Path

import numpy as np
from cobaya.tools import load_DataFrame

from tpm_stability.cobaya_adapter.chain_files import Chain
from tpm_stability.common.errors import convert_to_user_error
from tpm_stability.common.types import Array, Indices
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.proposal import StudentMixture
from tpm_stability.emulator.posterior.sampler import Population, PopulationSampler
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.validation import (
    Validation,
    get_tail_temperature,
    validate_emulator_at,
)

_DRAW_COUNT, _VALIDATION_DRAW_COUNT = 20_000, 1000
MIN_CHAIN_LENGTH = 50
_TAIL_STEP_COUNT = 4
# A point is outside the validated region if its density is below this quantile of the tail sample.
_EDGE_QUANTILE, _MAX_OUTSIDE_WEIGHT = 0.005, 0.01
_MAX_MEAN_OFFSET, _MAX_WIDTH_RATIO = 0.35, 1.3


def draw_chain_rows(chain: Chain, rng: np.random.Generator) -> Indices:
    """Draw many row indices of `chain`, in proportion to their weights."""
    return rng.choice(len(chain.weights), _DRAW_COUNT, p=chain.weights / chain.weights.sum())


def select_sampled(chain: Chain, sampled_names: list[str]) -> Array:
    """Return the columns of `chain` for `sampled_names`, of shape (n, D)."""
    return chain.values[:, list(map(chain.names.index, sampled_names))]


def read_optimum(prefix: Path, sampled_names: list[str]) -> Array:
    """Return the point that Cobaya's `minimize` wrote at `prefix`, of shape (1, D)."""
    paths = (Path(f"{prefix}.{kind}.txt") for kind in ("minimum", "bestfit"))
    with convert_to_user_error(f"Cannot read the result of the sampler at {prefix}"):
        frame = load_DataFrame(str(next(path for path in paths if path.exists())))
        return np.array(frame[sampled_names], float)


def is_too_short(points: Array) -> bool:
    """Return whether `points`, of shape (n, D), have too few distinct rows for a validation."""
    return len(np.unique(points, axis=0)) < MIN_CHAIN_LENGTH


def describe_disagreement(
    points: Array,
    populations: tuple[Population, Population],
    sampled_names: list[str],
    rng: np.random.Generator,
) -> str | None:
    """Compare a chain with the independent samples at which the emulator was validated.

    Parameters
    ----------
    points : numpy.ndarray
        Shape (n, D): points of the chain with equal weights, or one optimum.
    populations : tuple[Population, Population]
        The samples of the posterior and of its tails.
    sampled_names : list of str
        The D parameters.
    rng : numpy.random.Generator
        Seeds a fit of the density.

    Returns
    -------
    str or None
        How they differ, or None if the validation applies to the chain.
    """
    posterior, tail = (population.points for population in populations)
    mixture = StudentMixture.fit_points(tail, rng)
    min_log_density = np.quantile(mixture.compute_log_density(tail), _EDGE_QUANTILE)
    if (
        weight := np.mean(mixture.compute_log_density(points) < min_log_density)
    ) > _MAX_OUTSIDE_WEIGHT:
        return f"{weight:.1%} of its weight is outside that sample's region"
    if is_too_short(points):
        return None
    offsets = np.abs(points.mean(0) - posterior.mean(0)) / posterior.std(0)
    for name, offset, ratio in zip(
        sampled_names, offsets, points.std(0) / posterior.std(0), strict=True
    ):
        if offset > _MAX_MEAN_OFFSET or not 1 / _MAX_WIDTH_RATIO < ratio < _MAX_WIDTH_RATIO:
            return f"its {name} is offset by {offset:.2f} sigma, and {ratio:.2f} times as wide"
    return None


def validate_chain(
    solver: Solver, model: EmulatedModel, points: Array, tolerance: float, rng: np.random.Generator
) -> Validation:
    """Validate an emulator at points of a chain, and of the tails around it.

    Parameters
    ----------
    solver : Solver
        The real model.
    model : EmulatedModel
        The emulated one, with its support.
    points : numpy.ndarray
        Shape (n, D): points of the chain with equal weights, in a random order.
    tolerance : float
        The limit on the standard deviation of the error in ln L.
    rng : numpy.random.Generator
        The source of all randomness.

    Returns
    -------
    Validation
        The evidence.
    """
    sampler = PopulationSampler(
        model.compute_logposts, lambda rows: np.ones(len(rows), bool), points.shape[1], rng
    )
    posterior = sampler.evaluate_points(points[:_VALIDATION_DRAW_COUNT], 1.0)
    posterior = posterior.select_rows(np.isfinite(posterior.logposts))
    temperature = get_tail_temperature(len(solver.parameter_indices))
    particles = sampler.equilibrate_points(posterior.points, temperature)
    tail = sampler.collect_sample(particles, _TAIL_STEP_COUNT).history
    return validate_emulator_at(solver, model, (posterior, tail), tolerance, rng, stops_early=False)
