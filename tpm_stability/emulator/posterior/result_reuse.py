"""Selection of the stored solver results that apply to the current chain."""

import logging
from pathlib import Path

import numpy as np

from tpm_stability.common.settings import are_values_close
from tpm_stability.emulator.model.posterior_package import OutputLayout
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.initial_design import is_usable
from tpm_stability.emulator.posterior.limits import DEFAULT_MAX_CALL_COUNT
from tpm_stability.emulator.posterior.result_store import ResultStore
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.emulator.posterior.solver_results import (
    SolverResult,
    build_layout,
    convert_result,
)
from tpm_stability.stability.verdicts import Verdict

logger = logging.getLogger(__name__)

# Of a quantity's largest value. It allows for interpolation from the table of the expansion.
_RECOMPUTATION_TOLERANCE = 1e-5


def reuse_results(solver: Solver, prior: ChainPrior, store: ResultStore) -> dict[Path, int]:
    """Add the results that still apply to `solver.results`.

    A result applies if the chain would give the solver the same inputs at its point. One point of
    each file is computed again, since a theory's data files can change under the same signature.
    That point represents the whole file, so `store` is restarted unless its results are confirmed.

    Parameters
    ----------
    solver : Solver
        The real model, with no results yet.
    prior : ChainPrior
        The chain's parameters.
    store : ResultStore
        This run's file. The others in its directory are searched too.

    Returns
    -------
    dict[pathlib.Path, int]
        The number of results that were added from each file.
    """
    reused_counts = {}
    for path, stored in [(store.path, store.own_results), *store.iter_other_stores()]:
        if len(solver.results) >= DEFAULT_MAX_CALL_COUNT:
            break
        results = _select_new_results(solver, prior, stored)
        if reused := _select_reproduced_results(solver, prior, path, results):
            solver.results += reused
            reused_counts[path] = len(reused)
            logger.info("Reusing %d solver results from %s.", len(reused), path)
        elif results and path == store.path:
            logger.info("Renamed %s to %s.", path, store.restart())
            for result in solver.results:
                store.append_result(result)
    return reused_counts


def _select_reproduced_results(
    solver: Solver, prior: ChainPrior, path: Path, results: list[SolverResult]
) -> list[SolverResult]:
    """Compute one of `results` again. If it agrees, return the others that have all outputs."""
    if layout := _find_layout(solver):
        results = [r for r in results if r.verdict != Verdict.STABLE or convert_result(r, layout)]
    successes = list(filter(is_usable, results))
    # One call is repeated, so a single result saves nothing.
    if len(successes) < 2:
        return []
    # Training starts from this point.
    points = np.array([prior.build_point(result.values) for result in successes])
    ranks = zip(
        prior.find_allowed(points), (sum(r.loglikes.values()) for r in successes), strict=True
    )
    _, index = max((rank, index) for index, rank in enumerate(ranks))
    stored_result, (new_result,) = successes[index], solver.solve_points(points[[index]])
    if not is_usable(new_result):
        logger.warning("The model now rejects a point in %s, so that file is not used.", path)
        return []
    layout = layout or build_layout(new_result, solver.metadata.derived_names)
    if not convert_result(stored_result, layout):
        logger.info("Results in %s lack a quantity that this chain needs.", path)
        others = [result for result in results if result is not stored_result]
        return _select_reproduced_results(solver, prior, path, others)
    if name := _find_changed_quantity(stored_result, new_result, layout):
        logger.warning("The solver no longer gives the %s in %s, so it is not used.", name, path)
        return []
    return [
        result
        for result in results
        if result is not stored_result
        and (result.verdict != Verdict.STABLE or convert_result(result, layout))
    ]


def _find_layout(solver: Solver) -> OutputLayout | None:
    first = next(filter(is_usable, solver.results), None)
    return build_layout(first, solver.metadata.derived_names) if first else None


def _select_new_results(
    solver: Solver, prior: ChainPrior, stored: list[SolverResult]
) -> list[SolverResult]:
    interface = solver.metadata.interface
    names = interface.parameter_names
    known_points = {tuple(map(result.values.get, names)) for result in solver.results}
    selected = []
    for result in stored:
        point = tuple(map(result.values.get, names))
        if point in known_points or not all(isinstance(value, float) for value in point):
            continue
        known_points.add(point)
        inputs = prior.compute_inputs(prior.build_point(result.values))
        stored_names = result.input_names
        if set(stored_names) == set(interface.input_names) and all(
            are_values_close(inputs[name], result.values[name]) for name in stored_names
        ):
            selected.append(result)
    return selected


def _find_changed_quantity(
    stored: SolverResult, new_result: SolverResult, layout: OutputLayout
) -> str | None:
    stored_products, new_products = (
        convert_result(stored, layout),
        convert_result(new_result, layout),
    )
    if not (stored_products and new_products):
        return "outputs"
    for name, expected in new_products.items():
        scale = np.abs(expected) if name == "derived" else np.abs(expected).max(initial=0)
        if np.any(np.abs(stored_products[name] - expected) > _RECOMPUTATION_TOLERANCE * scale):
            return "derived parameters" if name == "derived" else name.partition(" ")[0]
    return None
