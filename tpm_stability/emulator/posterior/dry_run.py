"""An estimate of the cost of a run, of a plain chain, and of a chain with a veto."""

import logging
from dataclasses import dataclass

import numpy as np

from tpm_stability.common.formatting import format_duration
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.initial_design import find_valid_point
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.validation import count_validation_points

logger = logging.getLogger(__name__)

# Scalings with the d parameters of the theory, which approximate the runs in docs/benchmarks.md.
_TRAINING_CALLS_PER_SQUARE = (0.3, 1.5)
_PROPOSALS_PER_SQUARE = 650
_TRAINING_STEPS_PER_PARAMETER = 5000
_OVERHEAD_STEP_SECONDS = 3e-4
_CHECK_COUNT = 100


@dataclass(frozen=True)
class CostEstimate:
    """The result of a dry run. Times are in s, and exclude start-up.

    Attributes
    ----------
    call_seconds : float
        The measured time of one solver call.
    call_count_range : tuple[int, int]
        The solver calls that a run needs for a nearly linear model, and for a difficult one.
    run_seconds_range : tuple[float, float]
        The wall time of those runs on these workers, with the chain.
    plain_seconds : float
        The CPU time of a plain chain.
    rejected_fraction : float or None
        The fraction of points around `ref` that the background check rejects, if there is one.
    veto_seconds : float or None
        The part of `plain_seconds` that a veto would save.
    """

    call_seconds: float
    call_count_range: tuple[int, int]
    run_seconds_range: tuple[float, float]
    plain_seconds: float
    rejected_fraction: float | None
    veto_seconds: float | None


def estimate_cost(solver: Solver, prior: ChainPrior, rng: np.random.Generator) -> CostEstimate:
    """Time the real model at one point, and log the costs that follow.

    Parameters
    ----------
    solver : Solver
        The real model.
    prior : ChainPrior
        The chain's parameters.
    rng : numpy.random.Generator
        Draws the points of the background check.

    Returns
    -------
    CostEstimate
        The estimate.
    """
    result = find_valid_point(solver, prior, rng)
    # The first call includes one-time set-up. A repeated point would be taken from the cache.
    centre = prior.build_point(result.values)
    points = prior.build_search_distribution(centre).draw_points(_CHECK_COUNT, rng)
    is_accepted = solver.check_points(points := points[prior.find_allowed(points)])
    (second,) = solver.solve_points(centre[None] + 1e-3 * (points[is_accepted][:1] - centre).sum(0))
    result = second if second.loglikes else result
    dimension, sampled_count = len(solver.parameter_indices), len(centre)
    low, high = (
        round(dimension + 1 + factor * dimension**2 + sum(count_validation_points(solver)))
        for factor in _TRAINING_CALLS_PER_SQUARE
    )
    proposal_count = _PROPOSALS_PER_SQUARE * dimension**2
    step_count = sampled_count * (_TRAINING_STEPS_PER_PARAMETER + _PROPOSALS_PER_SQUARE * dimension)
    sampling_seconds = step_count * (result.likelihood_seconds + _OVERHEAD_STEP_SECONDS)
    fastest, slowest = (
        count * result.seconds / solver.worker_count + sampling_seconds for count in (low, high)
    )
    fraction = float(np.mean(~is_accepted)) if solver.has_check and len(points) else None
    veto_seconds = None if fraction is None else proposal_count * fraction * solver.check_seconds
    plain_seconds = proposal_count * (1 - (fraction or 0)) * result.seconds + (veto_seconds or 0)
    logger.info("A solver call takes %s.", format_duration(result.seconds))
    logger.info(
        "This run: about %d to %d solver calls, and %s to %s on %d workers.",
        *(low, high, format_duration(fastest), format_duration(slowest), solver.worker_count),
    )
    logger.info(
        "A plain chain: about %s proposals, and %s of CPU time.",
        *(f"{proposal_count:,}", format_duration(plain_seconds)),
    )
    if fraction is None or veto_seconds is None:
        logger.info("A veto: its saving is not known, since the theory has no cheap check.")
    else:
        logger.info(
            "A veto: it would save %s of that (%.2g%%), since the theory rejects %.0f%% of the "
            "points around 'ref' in %s each.",
            *(format_duration(veto_seconds), 100 * veto_seconds / plain_seconds),
            *(100 * fraction, format_duration(solver.check_seconds)),
        )
    return CostEstimate(
        result.seconds, (low, high), (fastest, slowest), plain_seconds, fraction, veto_seconds
    )
