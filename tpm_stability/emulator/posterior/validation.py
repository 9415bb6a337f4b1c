"""Comparison of the emulator with the solver at new points of the posterior and of its tails."""

import math
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import softmax
from scipy.stats import chi2

from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.acquisition import iter_farthest_rows
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.emulator_fit import MIN_DERIVED_WIDTH_FRACTION
from tpm_stability.emulator.posterior.sampler import Population
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.stability.verdicts import Verdict

_MIN_POSTERIOR_POINT_COUNT, _MIN_TAIL_POINT_COUNT = 16, 8
# A tail point's error may be tolerance * (offset + slope * depth). The limit is lower if the
# emulator underestimates ln L, since the posterior points then avoid that region.
_UNDERESTIMATE_LIMIT, _OVERESTIMATE_LIMIT = (3.0, 1.0), (5.0, 2.0)
# The tail points are chosen among this fraction of the tail sample, with the highest ln P.
_TAIL_FRACTION = 0.9
# An emulator's errors grow towards the tails. A normal distribution has a kurtosis of 3.
_ERROR_KURTOSIS = 7.0
_EARLY_FAILURE_FACTOR = 1.4
# Of the posterior points.
_MAX_UNKNOWN_FRACTION, _MIN_COMPARED_FRACTION = 0.07, 0.75
_WIDTH_POINT_COUNT, _MAX_DRAW_COUNT = 300, 20


def get_tail_temperature(dimension: int) -> float:
    """Return the temperature that puts typical points of `dimension` parameters 5 below in ln P."""
    return max(2.0, 1 + 10 / dimension)


def count_validation_points(solver: Solver) -> tuple[int, int]:
    """Return the numbers of posterior points and of tail points, which fill `solver`'s workers."""
    dimension = len(solver.parameter_indices)
    tail_count = max(_MIN_TAIL_POINT_COUNT, dimension)
    total_count = solver.round_up_count(max(_MIN_POSTERIOR_POINT_COUNT, 2 * dimension) + tail_count)
    tail_count = max(tail_count, total_count // 3)
    return total_count - tail_count, tail_count


@dataclass(frozen=True)
class ValidationPoint:
    """Both models at one point.

    Attributes
    ----------
    is_tail : bool
        Whether it was drawn at the higher temperature.
    point : numpy.ndarray
        Shape (D,).
    depth : float
        The emulated ln P of the median sample, minus that of this point.
    emulator_loglike : float
        The emulator's total ln L.
    errors, derived_errors : dict[str, float]
        The solver's value minus the emulator's, for each ln L and each derived parameter.
    derived : dict[str, float]
        The emulator's derived parameters.
    """

    is_tail: bool
    point: Array
    depth: float
    emulator_loglike: float
    errors: dict[str, float]
    derived_errors: dict[str, float]
    derived: dict[str, float]

    @property
    def error(self) -> float:
        """The error of the total ln L."""
        return sum(self.errors.values())


@dataclass
class Validation:
    """The evidence on one emulator, and the verdict that follows from it.

    Attributes
    ----------
    tolerance : float
        The limit on the standard deviation of the error in ln L.
    tail_temperature : float
        That of the tail points.
    widths : dict[str, float]
        The posterior standard deviation of each sampled and derived parameter.
    points : list of ValidationPoint
        The points at which both models are finite.
    rejection_messages : list of str
        Why the real model rejected each other posterior point.
    tail_rejection_count : int
        The number of tail points that the solver rejected.
    unknown_count : int
        The number of posterior points at which the solver crashed or timed out.
    is_complete : bool
        False if it was stopped early, since the errors were too large.
    """

    tolerance: float
    tail_temperature: float
    widths: dict[str, float]
    points: list[ValidationPoint] = field(default_factory=list)
    rejection_messages: list[str] = field(default_factory=list)
    tail_rejection_count: int = 0
    unknown_count: int = 0
    is_complete: bool = False

    @property
    def posterior_points(self) -> list[ValidationPoint]:
        """The points that were drawn from the posterior itself."""
        return [entry for entry in self.points if not entry.is_tail]

    @property
    def errors(self) -> Array:
        """The errors of the total ln L at `posterior_points`."""
        return np.array([entry.error for entry in self.posterior_points])

    @property
    def error_std(self) -> float:
        """The sample standard deviation of `errors`, or infinity if there are too few."""
        return float(np.std(self.errors, ddof=1)) if len(self.errors) > 2 else math.inf

    def compute_std_interval(self) -> list[float]:
        """Return the 95% interval of the true standard deviation, for errors with heavy tails."""
        # The sample variance has the same relative scatter as a chi-squared with this many degrees.
        degree_count = 2 * (len(self.errors) - 1) / (_ERROR_KURTOSIS - 1)
        return [
            self.error_std * math.sqrt(degree_count / chi2.ppf(p, degree_count))
            for p in (0.975, 0.025)
        ]

    def get_tail_limit(self, entry: ValidationPoint) -> float:
        """Return the limit on the error of `entry`, relative to the mean error."""
        error = entry.error - self.errors.mean()
        offset, slope = _UNDERESTIMATE_LIMIT if error > 0 else _OVERESTIMATE_LIMIT
        return float(self.tolerance * (offset + slope * max(0.0, entry.depth - max(0.0, error))))

    def compute_derived_errors(self) -> dict[str, float]:
        """Return the r.m.s. error of each derived parameter, in units of its posterior width."""
        entries = self.posterior_points
        return {
            name: float(np.sqrt(np.mean([entry.derived_errors[name] ** 2 for entry in entries])))
            / self.widths[name]
            for name in entries[0].derived_errors
        }

    def reweight_points(self, sampled_names: list[str]) -> dict[str, Any]:
        """Weight the posterior points by their errors, and return the entry of the report."""
        entries, weights = self.posterior_points, softmax(self.errors)
        values = dict(zip(sampled_names, np.transpose([e.point for e in entries]), strict=True))
        values |= {
            name: np.array([e.derived[name] for e in entries]) for name in entries[0].derived
        }
        shifts = {}
        for name, column in values.items():
            terms = (len(entries) * weights - 1) * (column - column.mean())
            if name in entries[0].derived:
                terms += [entry.derived_errors[name] for entry in entries]
            terms /= self.widths[name]
            shifts[name] = {"value": terms.mean(), "error": terms.std(ddof=1) / len(terms) ** 0.5}
        sample_size = 1 / np.sum(weights**2)
        return {
            "effective_sample_size": sample_size,
            "effective_sample_fraction": sample_size / len(entries),
            "shifts_sigma": shifts,
        }

    def list_failures(self) -> list[str]:
        """Return one sentence for each criterion that is not met."""
        failures = []
        if messages := self.rejection_messages:
            failures.append(
                f"The real model rejects {len(messages)} of the posterior points: "
                f"{messages[0].rstrip('.')}."
            )
        if self.unknown_count > _MAX_UNKNOWN_FRACTION * (len(self.errors) + self.unknown_count):
            failures.append(
                f"The solver crashed or timed out at {self.unknown_count} of the posterior points. "
                "Correct it, or raise --timeout."
            )
        min_count = _MIN_COMPARED_FRACTION * _MIN_POSTERIOR_POINT_COUNT * self.is_complete
        if math.isinf(self.error_std) or len(self.errors) < min_count:
            return failures or ["The posterior has too few distinct points to validate."]
        if not self.error_std <= self.tolerance:
            failures.append(
                f"The error in ln L has a standard deviation of {self.error_std:.3g}, and the "
                f"tolerance is {self.tolerance:g}."
            )
        for name, error in self.compute_derived_errors().items():
            if not error <= self.tolerance:
                failures.append(f"The derived parameter {name} has an error of {error:.3g} sigma.")
        tail_errors = [
            (entry.error - self.errors.mean(), entry) for entry in self.points if entry.is_tail
        ]
        if excessive_errors := [
            error for error, entry in tail_errors if abs(error) > self.get_tail_limit(entry)
        ]:
            failures.append(
                f"At {len(excessive_errors)} of the tail points, the error in ln L is above its "
                f"limit. The largest is {max(excessive_errors, key=abs):+.3g}."
            )
        if self.is_complete and not tail_errors:
            failures.append("The solver gave no result at any tail point.")
        return failures

    def list_warnings(self) -> list[str]:
        """Return a sentence if the solver gave no verdict at a posterior point."""
        if not self.unknown_count:
            return []
        point_count = self.unknown_count + len(self.errors)
        return [
            f"The solver crashed or timed out at {self.unknown_count} of {point_count} posterior "
            "points. The chain includes that region, where the emulator is not verified."
        ]


def _draw_stratified_points(
    solver: Solver, population: Population, count: int, rng: np.random.Generator
) -> Population:
    """Draw one point from each of `count` quantiles of ln P. None has been sent to the solver."""
    known_points = set(map(tuple, solver.list_called_points()[0].tolist()))
    rows = []
    for stratum in np.array_split(np.argsort(population.logposts), count):
        for row in rng.permutation(stratum)[:_MAX_DRAW_COUNT]:
            point = population.points[row]
            key = tuple(point[solver.parameter_indices].tolist())
            if key not in known_points and solver.check_points(point[None])[0]:
                known_points.add(key)
                rows.append(row)
                break
    return population.select_rows(rng.permutation(np.array(rows, int)))


def _select_farthest_points(
    solver: Solver, tail: Population, count: int, posterior_points: Array
) -> Population:
    """Choose tail points one at a time, each the furthest from all that the solver computes."""
    tail = tail.select_rows(tail.logposts >= np.quantile(tail.logposts, 1 - _TAIL_FRACTION))
    indices = solver.parameter_indices
    known_points = np.vstack([solver.list_called_points()[0], posterior_points[:, indices]])
    rows = islice(
        iter_farthest_rows(tail.points[:, indices], known_points), _MAX_DRAW_COUNT * count
    )
    accepted_rows = (row for row in rows if solver.check_points(tail.points[[row]])[0])
    return tail.select_rows(np.fromiter(islice(accepted_rows, count), int))


def _estimate_widths(
    model: EmulatedModel, names: list[str], posterior: Population, rng: np.random.Generator
) -> dict[str, float]:
    widths = dict(zip(names, np.maximum(posterior.points.std(0), 1e-300), strict=True))
    points = posterior.points[rng.integers(len(posterior.points), size=_WIDTH_POINT_COUNT)]
    derived = [model.evaluate_point(point)[1] for point in points]
    for name in derived[0]:
        values = np.array([entry[name] for entry in derived], float)
        values = values[np.isfinite(values)]
        if len(values) > 1 and not name.startswith("chi2__"):
            floor = MIN_DERIVED_WIDTH_FRACTION * np.abs(values).mean() + 1e-300
            widths[name] = max(values.std(), floor)
    return widths


def validate_emulator_at(
    solver: Solver,
    model: EmulatedModel,
    populations: tuple[Population, Population],
    tolerance: float,
    rng: np.random.Generator,
    *,
    stops_early: bool,
    size_factor: int = 1,
) -> Validation:
    """Evaluate the real model, with its own likelihoods, where the emulator was not trained.

    Parameters
    ----------
    solver : Solver
        The real model.
    model : EmulatedModel
        The emulated one.
    populations : tuple[Population, Population]
        Samples of the emulated posterior, at temperature 1 and at a higher one.
    tolerance : float
        The limit on the standard deviation of the error in ln L.
    rng : numpy.random.Generator
        Draws the points.
    stops_early : bool
        Whether to stop if the first half of the posterior points is far from the tolerance.
    size_factor : int
        Multiplies the number of posterior points.

    Returns
    -------
    Validation
        The evidence.
    """
    posterior, tail = populations
    widths = _estimate_widths(model, solver.metadata.sampled_names, posterior, rng)
    validation = Validation(tolerance, tail.temperature, widths)
    posterior_count, tail_count = count_validation_points(solver)
    drawn = [_draw_stratified_points(solver, posterior, size_factor * posterior_count, rng)]
    drawn.append(_select_farthest_points(solver, tail, tail_count, drawn[0].points))
    points, posterior_count = np.vstack([entry.points for entry in drawn]), len(drawn[0].points)
    depths = np.median(posterior.logposts) - np.concatenate([entry.logposts for entry in drawn])
    first_count = solver.round_up_count(posterior_count / 2) if stops_early else len(points)
    for rows in np.split(np.arange(len(points)), [first_count]):
        if (
            validation.points
            and len(rows)
            and validation.error_std > _EARLY_FAILURE_FACTOR * tolerance
        ):
            return validation
        for row, result in zip(rows, solver.solve_points(points[rows]), strict=True):
            loglikes, derived = model.evaluate_point(points[row])
            is_finite = result.verdict == Verdict.STABLE and math.isfinite(
                sum(result.loglikes.values())
            )
            if result.verdict == Verdict.UNKNOWN:
                validation.unknown_count += bool(row < posterior_count)
            elif is_finite and math.isfinite(sum(loglikes.values())):
                derived = {name: value for name, value in derived.items() if name in widths}
                entry = ValidationPoint(
                    bool(row >= posterior_count),
                    points[row],
                    float(depths[row]),
                    sum(loglikes.values()),
                    {name: result.loglikes[name] - value for name, value in loglikes.items()},
                    {
                        name: _compute_difference(result.chain_derived[name], v)
                        for name, v in derived.items()
                    },
                    derived,
                )
                validation.points.append(entry)
            elif row < posterior_count and not is_finite:
                validation.rejection_messages.append(result.message or "its likelihood is zero")
            elif result.verdict != Verdict.STABLE:
                validation.tail_rejection_count += 1
    validation.is_complete = True
    return validation


def _compute_difference(first: float, second: float) -> float:
    """Subtract, with no error for a derived parameter that is undefined in both models."""
    return 0.0 if first == second or (math.isnan(first) and math.isnan(second)) else first - second
