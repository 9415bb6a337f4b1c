"""The first solver calls: a point that the theory accepts, and a step along each parameter."""

import math

import numpy as np

from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.solver_results import SolverResult
from tpm_stability.stability.verdicts import Verdict

# In units of `ChainPrior.widths`, in the order in which they are tried.
_STEP_SIZES = (2.0, -2.0, 1.0, -1.0, 0.3, -0.3)
_MAX_STARTING_DISTANCE = 3.0
_SEARCH_SCALES = (1, 2, 4, 8, 16, 32, 100, 1000, 1e5)
_SEARCH_DRAW_COUNT, _SEARCH_CALL_COUNT = 60, 4
_MAX_STEP_ATTEMPT_COUNT = 12


def is_usable(result: SolverResult) -> bool:
    """Return whether the solver succeeded in `result`, and every likelihood read its outputs."""
    is_evaluated = any(map(math.isfinite, result.loglikes.values()))
    return result.verdict == Verdict.STABLE and is_evaluated


def _select_accepted(solver: Solver, prior: ChainPrior, points: Array) -> Array:
    points = points[prior.find_allowed(points)]
    return points[solver.check_points(points)]


def find_valid_point(solver: Solver, prior: ChainPrior, rng: np.random.Generator) -> SolverResult:
    """Run the solver at the centre of `ref`, or else at points ever further from it.

    Parameters
    ----------
    solver : Solver
        The real model.
    prior : ChainPrior
        The chain's parameters.
    rng : numpy.random.Generator
        Draws the other points.

    Returns
    -------
    SolverResult
        The first usable result.

    Raises
    ------
    UserError
        If there is none.
    """
    for scale in (0, *_SEARCH_SCALES):
        offsets = rng.standard_normal((_SEARCH_DRAW_COUNT if scale else 1, len(prior.centre)))
        if solver.has_check:  # it screens many points, so the nearest can be preferred
            offsets = offsets[np.argsort(np.linalg.norm(offsets, axis=1))]
        points = prior.centre + offsets * np.minimum(scale * prior.widths, prior.max_widths)
        points = _select_accepted(solver, prior, points)[
            : solver.round_up_count(_SEARCH_CALL_COUNT)
        ]
        for start in range(0, len(points), solver.worker_count):
            results = solver.solve_points(points[start : start + solver.worker_count])
            if usable_results := list(filter(is_usable, results)):
                return usable_results[0]
        if solver.unknown_count > _SEARCH_CALL_COUNT:
            break
    has_result = any(result.verdict == Verdict.STABLE for result in solver.results)
    cause = "the likelihood is zero" if has_result else solver.last_message or "the prior is zero"
    raise UserError(
        f"No point around 'ref' or in the prior gave a finite likelihood: {cause.rstrip('.')}. "
        "Check the input with Cobaya's 'evaluate' sampler, and set each 'ref' to a valid point."
    )


def find_starting_point(solver: Solver, prior: ChainPrior, rng: np.random.Generator) -> Array:
    """Return a reused point of `solver` near `ref`, or else that of `find_valid_point`."""
    results = filter(is_usable, solver.results)
    points = np.reshape([prior.build_point(r.values) for r in results], (-1, len(prior.centre)))
    points = points[prior.find_allowed(points)]
    distances = np.abs((points - prior.centre) / prior.widths).max(axis=1)
    if distances.min(initial=np.inf) < _MAX_STARTING_DISTANCE:
        return np.array(points[np.argmin(distances)])
    return prior.build_point(find_valid_point(solver, prior, rng).values)


def complete_design(
    solver: Solver, prior: ChainPrior, centre: Array, rng: np.random.Generator
) -> None:
    """Run the solver until its results determine a linear function of its d parameters.

    A parameter with a broad `ref` gets a step in each direction, which can reveal a second mode.

    Parameters
    ----------
    solver : Solver
        The real model, with a result at `centre`.
    prior : ChainPrior
        The chain's parameters.
    centre : numpy.ndarray
        Shape (D,).
    rng : numpy.random.Generator
        Draws the steps that replace rejected ones.

    Raises
    ------
    UserError
        If the theory rejects nearly all steps.
    """
    indices, axes = solver.parameter_indices, np.diag(prior.widths)
    for attempt in range(_MAX_STEP_ATTEMPT_COUNT):
        known = [prior.build_point(result.values) for result in filter(is_usable, solver.results)]
        offsets = list(((known - centre) / prior.widths)[:, indices])
        if (rank := np.linalg.matrix_rank(offsets, tol=1e-3)) == len(indices):
            return
        points = []
        for index in indices:
            if np.linalg.matrix_rank([*offsets, np.eye(len(centre))[index, indices]], 1e-3) == rank:
                continue
            offsets.append(np.eye(len(centre))[index, indices])
            rank += 1
            steps = np.outer(_STEP_SIZES[attempt:], axes[index]).reshape(-1, len(centre))
            accepted = _select_accepted(solver, prior, centre + steps)
            if not len(accepted) or attempt > 1:
                steps = rng.standard_normal((_SEARCH_DRAW_COUNT, len(centre))) @ axes
                accepted = _select_accepted(solver, prior, centre + steps * 0.8**attempt)
            points += list(accepted[: 2 if prior.is_broad[index] and not attempt else 1])
        if idle_worker_count := solver.round_up_count(len(points)) - len(points):
            steps = rng.standard_normal((3 * idle_worker_count, len(centre))) @ axes
            points += list(_select_accepted(solver, prior, centre + steps)[:idle_worker_count])
        if points:
            solver.solve_points(np.array(points))
    raise UserError(
        f"The theory rejects nearly all points around 'ref': {solver.last_message.rstrip('.')}. "
        "Move 'ref' into the region that it accepts, or reduce the widths of 'ref' and 'proposal'."
    )
