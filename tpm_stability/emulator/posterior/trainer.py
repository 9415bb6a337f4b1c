"""The loop of a run: fit, sample, and call the solver where that lowers the error the most."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from tpm_stability.common.errors import UserError
from tpm_stability.common.types import Array
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.model.quantities import Products
from tpm_stability.emulator.posterior.acquisition import select_informative_rows
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.emulator_fit import EmulatorFit, PosteriorShape
from tpm_stability.emulator.posterior.initial_design import (
    complete_design,
    find_starting_point,
    is_usable,
)
from tpm_stability.emulator.posterior.progress import RoundHistory, estimate_growth
from tpm_stability.emulator.posterior.sampler import Population, PopulationSampler, Sample
from tpm_stability.emulator.posterior.solver import NotVerifiedError, Solver
from tpm_stability.emulator.posterior.solver_results import (
    SolverResult,
    build_layout,
    convert_result,
)
from tpm_stability.emulator.posterior.support_learner import SupportLearner
from tpm_stability.emulator.posterior.validation import (
    Validation,
    get_tail_temperature,
    validate_emulator_at,
)
from tpm_stability.stability.verdicts import Verdict

logger = logging.getLogger(__name__)

# Validation costs as much as several rounds, so it waits until it is likely to pass.
_READY_FRACTION = 0.65
# Factors on the fit's own estimate, which is typically too low.
_MIN_CALIBRATION, _DEFAULT_CALIBRATION, _MAX_CALIBRATION = 1.4, 1.5, 10.0
_GRADIENT_POINT_COUNT, _EXTRA_NEARBY_COUNT = 6, 4
_MAX_WRONG_SUPPORT_FRACTION, _MAX_SUPPORT_ATTEMPT_COUNT = 0.05, 5
_MAX_WRONG_BAND_WEIGHT = 0.005
_POSTERIOR_STEP_COUNT, _TAIL_STEP_COUNT = 12, 4
_MIN_BATCH_ERROR_COUNT = 8
_SEARCH_CALL_FACTOR = 1.5
_NOISE_POINT_COUNT, _NOISE_STEP = 8, 0.02


@dataclass(frozen=True)
class ValidatedEmulator:
    """An emulator that passed validation, and the samples from which its points were drawn.

    Attributes
    ----------
    package : PosteriorPackage
        The emulator.
    posterior, tail : Population
        The samples, at temperature 1 and at a higher one.
    """

    package: PosteriorPackage
    posterior: Population
    tail: Population


class Trainer:
    """Trains an emulator until it passes validation.

    Parameters
    ----------
    solver : Solver
        The real model, with any reused results.
    prior : ChainPrior
        The chain's parameters.
    load_model : callable
        Builds the chain's emulated model, given the first package.
    tolerance : float
        The limit on the standard deviation of the error in ln L.
    rng : numpy.random.Generator
        The source of all randomness.

    Attributes
    ----------
    model : EmulatedModel
        The emulated model.
    learner : SupportLearner
        The classifiers.
    history : RoundHistory
        The estimated error after each round.
    validation : Validation or None
        The latest validation.
    """

    def __init__(
        self,
        solver: Solver,
        prior: ChainPrior,
        load_model: Callable[[PosteriorPackage], EmulatedModel],
        tolerance: float,
        rng: np.random.Generator,
    ) -> None:
        self._solver, self._prior, self._load_model = solver, prior, load_model
        self._tolerance, self._rng, self._indices = tolerance, rng, solver.parameter_indices
        self._ready_error = _READY_FRACTION * tolerance
        self._temperature = max(1.5, 1 + 4 / len(self._indices))
        self.learner, self.history = SupportLearner(solver, rng), RoundHistory(solver, tolerance)
        self.validation: Validation | None = None
        self._samples: list[tuple[SolverResult, Products]] = []
        self._converted_count = self._search_call_count = 0
        self._calibration, self._batch_error = _DEFAULT_CALIBRATION, math.inf
        self._fit: EmulatorFit | None = None

    @property
    def fit(self) -> EmulatorFit:
        """The latest fit."""
        assert self._fit
        return self._fit

    def find_first_posterior(self) -> None:
        """Make the first solver calls, and find the posterior of a linear emulator."""
        solver, prior = self._solver, self._prior
        self._centre = find_starting_point(solver, prior, self._rng)
        first = next(filter(is_usable, solver.results))
        self._layout = build_layout(first, solver.metadata.derived_names)
        complete_design(solver, prior, self._centre, self._rng)
        self._refit_emulator(
            PosteriorShape(self._centre[self._indices], np.diag(prior.widths[self._indices]))
        )
        self.model = self._load_model(self.fit.package)
        self.model.set_package(self.fit.package)
        self.learner.update_classifiers(self.fit.posterior_shape)
        self.sampler = PopulationSampler(
            self.model.compute_logposts, self.learner.find_supported, len(prior.centre), self._rng
        )
        self._population = self._search_from_ref()
        if len(solver.results) > solver.call_count:
            # Reused results may cover a mode that cannot be reached from `ref`.
            usable_results = filter(is_usable, solver.results)
            self.merge_points(np.array([prior.build_point(r.values) for r in usable_results]))
        self._candidates = self._refine_support()

    def train_until_validated(self) -> ValidatedEmulator:
        """Run rounds until a validation passes.

        Returns
        -------
        ValidatedEmulator
            The result.

        Raises
        ------
        NotVerifiedError
            If the error no longer decreases, or the limit on solver calls is reached.
        """
        while True:
            if self.history.rounds or self.fit.degrees_of_freedom > 0:
                self._update_emulator()
            error = self._estimate_error()
            is_stalled = error > self._ready_error and self.history.is_stalled(error)
            if self._is_ready(error, is_stalled) and self._search_other_modes():
                error = self._estimate_error()
            self.history.add_round(error)
            if not self._is_ready(error, is_stalled):
                self._add_training_points(error)
            elif result := self._validate_emulator():
                return result
            elif is_stalled and self.history.failed_errors:
                raise NotVerifiedError(self._describe_stall())
            elif self.history.is_validation_stalled():
                raise NotVerifiedError(self._describe_failed_validations())

    def merge_points(self, points: Array) -> None:
        """Continue from the union of the current particles and these `points`, of shape (n, D)."""
        rows = self._rng.integers(len(points), size=self.sampler.particle_count)
        self._population = self.sampler.equilibrate_points(
            np.vstack([self._population.points, points[rows]]), self._temperature
        )

    def build_package(self, *, is_validated: bool) -> PosteriorPackage:
        """Return the latest fit with its support, and with the settings of the chain."""
        return replace(
            self.fit.package,
            settings=self.model.predictor.settings,
            requests=sorted(self.model.predictor.requests),
            support=self.learner.support,
            is_validated=is_validated,
        )

    def _is_ready(self, error: float, is_stalled: bool) -> bool:
        # The estimate cannot be trusted while it rests on points that are far from the posterior.
        nearby_count = self.fit.count_nearby_points(self._estimate_shape())
        has_enough_points = nearby_count >= 2 * len(self._indices) + _EXTRA_NEARBY_COUNT
        return is_stalled or (has_enough_points and error <= self._ready_error)

    def _refit_emulator(self, posterior_shape: PosteriorShape) -> None:
        solver = self._solver
        for result in filter(is_usable, solver.results[self._converted_count :]):
            if products := convert_result(result, self._layout):
                self._samples.append((result, products))
            elif math.isfinite(sum(result.loglikes.values())):
                raise UserError(self._describe_changed_outputs(result))
        self._converted_count = len(solver.results)
        interface = solver.metadata.interface
        self._fit = EmulatorFit(interface, self._layout, self._samples, posterior_shape, self._fit)

    def _describe_changed_outputs(self, result: SolverResult) -> str:
        names = [
            name.partition(" ")[0]
            for name, quantity in self._layout.quantities.items()
            if " " in name and np.shape(result.arrays.get(name, [[[[]]]])) != quantity.shape
        ]
        name = names[0] if names else "a quantity"
        return (
            f"{self._solver.metadata.consumers.get(name, 'A likelihood')} reads {name} with "
            "arguments or a shape that change from point to point, so it cannot be emulated. "
            "Provide it on a fixed grid, and interpolate in the likelihood."
        )

    def _estimate_shape(self) -> PosteriorShape:
        return PosteriorShape.from_points(
            self._population.points[:, self._indices], self._temperature
        )

    def _update_emulator(self) -> None:
        self._refit_emulator(self._estimate_shape())
        if self.fit.degrees_of_freedom > 0:
            points = self._draw_posterior_points()
            gradient_points, parameters = points[:_GRADIENT_POINT_COUNT], points[:, self._indices]
            self.fit.tune_hyperparameters(self.model, gradient_points, parameters)
        self.model.set_package(self.fit.package)
        self.learner.update_classifiers(self.fit.posterior_shape)
        self._population = self.sampler.update_population(self._population, self._temperature)
        self._candidates = self._refine_support()

    def _compute_posterior_weights(self, population: Population) -> Array:
        return np.array(softmax(population.logposts * (1 - 1 / population.temperature)))

    def _draw_posterior_points(self) -> Array:
        points = self._population.points
        return np.array(
            self._rng.choice(
                points, len(points), p=self._compute_posterior_weights(self._population)
            )
        )

    def _refine_support(self) -> Array:
        """Check particles until the classifier predicts them, and return those that pass."""
        for _ in range(_MAX_SUPPORT_ATTEMPT_COUNT):
            sample = self.sampler.collect_sample(self._population, 2)
            self._population = sample.particles
            points = sample.history.select_distinct(self._rng).points[: self.sampler.particle_count]
            unsupported = sample.unsupported_points[: len(points) // 2]
            is_accepted, wrong_fraction = self.learner.check_points(
                np.vstack([points, unsupported])
            )
            candidates = points[is_accepted[: len(points)]]
            if not self.learner.update_classifiers(self._estimate_shape()):
                break
            if wrong_fraction < _MAX_WRONG_SUPPORT_FRACTION:
                # The particles that the new classifier rejects are replaced in the next update.
                break
            self._population = self._recover_population(candidates)
        if not len(candidates):
            raise NotVerifiedError(
                "The theory rejects every point at which the emulated posterior is high: "
                f"{self._solver.last_message.rstrip('.')}. Move 'ref' nearer to the posterior."
            )
        return candidates

    def _recover_population(self, accepted_points: Array) -> Population:
        """Follow a change of the support, which may have excluded all particles."""
        if len(accepted_points) > len(self._population.points) // 10:
            return self.sampler.update_population(self._population, self._temperature)
        return self._search_from_ref()

    def _search_from_ref(self) -> Population:
        distribution = self._prior.build_search_distribution(self._centre)
        return self.sampler.anneal_from(distribution, self._temperature)

    def _search_other_modes(self) -> bool:
        """Search again from `ref`, since an earlier emulator may have hidden a mode."""
        if len(self._samples) < _SEARCH_CALL_FACTOR * self._search_call_count:
            return False
        self._search_call_count = len(self._samples)
        self.merge_points(self._search_from_ref().points)
        self._candidates = self._refine_support()
        return True

    def _estimate_error(self) -> float:
        if not self.fit.variances or self.fit.degrees_of_freedom < len(self._indices) / 2:
            return math.inf
        variances = self.fit.predict_variances(self._population.points[:, self._indices])
        error = self._calibration * math.sqrt(
            self._compute_posterior_weights(self._population) @ variances
        )
        # The latest batch was at the least certain points, so its errors are an upper limit.
        return min(error, self._batch_error)

    def _add_training_points(self, error: float) -> None:
        solver, candidates = self._solver, self._candidates
        # The predicted error stays high where the solver crashes or times out.
        is_useful = (
            self.learner.find_nearest_verdicts(candidates, self.fit.posterior_shape)
            != Verdict.UNKNOWN
        )
        candidates = candidates[is_useful] if is_useful.any() else candidates
        dimension, sample_count = len(self._indices), len(self._samples)
        missing_count = sample_count * (estimate_growth(error / self._ready_error) - 1)
        usual_count = max(0.75 * dimension, sample_count / 6)
        count = solver.round_up_count(max(min(usual_count, missing_count), 0.6 * dimension, 3))
        count = int(max(1, min(count, solver.max_call_count - solver.call_count)))
        covariances = self.fit.compute_error_covariances(candidates[:, self._indices])
        points = candidates[select_informative_rows(covariances, count)]
        errors = self._measure_errors(points)
        is_representative = np.isfinite(errors).sum() >= _MIN_BATCH_ERROR_COUNT
        self._batch_error = math.sqrt(np.nanmean(errors**2)) if is_representative else math.inf
        logger.debug("Errors in ln L at the new training points: %s", errors)
        if math.isfinite(error):
            self._calibrate_estimate(points, errors)

    def _measure_errors(self, points: Array) -> Array:
        """Run the solver, and return the error in ln L at each point, or NaN if it has none."""
        return np.array(
            [
                sum(result.loglikes.values()) - sum(self.model.evaluate_point(point)[0].values())
                if is_usable(result)
                else np.nan
                for point, result in zip(points, self._solver.solve_points(points), strict=True)
            ]
        )

    def _measure_noise(self) -> float:
        """Return the scatter of the error over a region so small that a smooth one is constant."""
        points = self._draw_posterior_points()[: _NOISE_POINT_COUNT + 1]
        errors = self._measure_errors(points[0] + _NOISE_STEP * (points[1:] - points[0]))
        errors = errors[np.isfinite(errors)]
        return float(errors.std(ddof=1)) if len(errors) > 1 else 0.0

    def _calibrate_estimate(self, points: Array, errors: Array) -> None:
        """Scale later estimates by how far the latest predictions understated new errors."""
        is_finite = np.isfinite(errors)
        if is_finite.any():
            variances = self.fit.predict_variances(points[is_finite][:, self._indices])
            ratio = math.sqrt(np.mean(errors[is_finite] ** 2 / (variances + 1e-300)))
            ratio = float(np.clip(ratio, _MIN_CALIBRATION, _MAX_CALIBRATION))
            self._calibration = math.sqrt(self._calibration * ratio)

    def _sample_posterior(self, particles: Population) -> Sample:
        particles = self.sampler.update_population(particles, 1.0)
        return self.sampler.collect_sample(particles, _POSTERIOR_STEP_COUNT)

    def _resolve_boundaries(self, particles: Population) -> Sample | None:
        """Refine the classifiers, and return a sample, or None if the support has a new region."""
        learner, posterior_shape = self.learner, self._estimate_shape()
        sample = self._sample_posterior(particles)
        for _ in range(_MAX_SUPPORT_ATTEMPT_COUNT):
            if learner.refine_stability(sample) < _MAX_WRONG_BAND_WEIGHT:
                break
            learner.update_classifiers(posterior_shape)
            sample = self._sample_posterior(sample.particles)
        while not learner.test_failure_boundary(sample, posterior_shape):
            learner.update_classifiers(posterior_shape)
            sample = self._sample_posterior(sample.particles)
        if len(points := learner.probe_excluded_region(sample)):
            learner.update_classifiers(posterior_shape)
            self._include_points(points)
            return None
        learner.calibrate_margin(sample, self.model.step_seconds)
        return sample

    def _validate_emulator(self) -> ValidatedEmulator | None:
        learner, posterior_shape = self.learner, self._estimate_shape()
        temperature = get_tail_temperature(len(self._indices))
        tempered_particles = self.sampler.equilibrate_points(self._population.points, temperature)
        learner.check_points(tempered_particles.select_distinct(self._rng).points)
        learner.update_classifiers(posterior_shape)
        if not (sample := self._resolve_boundaries(self._population)):
            return None
        tempered_particles = self.sampler.update_population(tempered_particles, temperature)
        tail = self.sampler.collect_sample(tempered_particles, _TAIL_STEP_COUNT).history
        self.validation = validation = validate_emulator_at(
            self._solver,
            self.model,
            (sample.history, tail),
            self._tolerance,
            self._rng,
            stops_early=True,
            # Otherwise one of many attempts would pass by chance.
            size_factor=1 + len(self.history.failed_errors) // 2,
        )
        failures = validation.list_failures()
        self._batch_error = math.inf
        self.history.add_validation(validation, failures)
        if not failures:
            # The solver may have failed at a tail point, beyond a boundary that was not known.
            if validation.tail_rejection_count and learner.update_classifiers(posterior_shape):
                sample = self._resolve_boundaries(sample.particles)
            package = self.build_package(is_validated=True)
            return ValidatedEmulator(package, sample.history, tail) if sample else None
        points = np.reshape([entry.point for entry in validation.points], (-1, len(self._centre)))
        self._calibrate_estimate(points, np.array([entry.error for entry in validation.points]))
        # A tail point with a large error may be the first sign of another mode.
        self._include_points(np.vstack([tail.points[:: len(tail.points) // 50], points]))
        if not validation.points:
            self._candidates = self._refine_support()
            self._add_training_points(math.inf)
        return None

    def _include_points(self, points: Array) -> None:
        """Fit the latest solver results, and add `points` to the particles."""
        self._refit_emulator(self._estimate_shape())
        self.model.set_package(self.fit.package)
        self.merge_points(points)

    def _describe_failed_validations(self) -> str:
        assert self.validation
        return (
            f"{len(self.history.failed_errors)} validations failed, although the fit predicts a "
            f"small error. {' '.join(self.validation.list_failures())} Check for a likelihood that "
            "is not deterministic, a derived parameter that is not smooth, and sporadic failures "
            "of the solver."
        )

    def _describe_stall(self) -> str:
        noise = self._measure_noise()
        cause = (
            f"At nearly equal points, ln L scatters by {noise:.2g}: numerical noise in the solver, "
            "which cannot be fitted. Raise the solver's accuracy settings, or --tolerance."
            if noise > self._tolerance / 2
            else "The theory's outputs may not be smooth in its parameters. Sample other "
            "parameters, narrow the priors, or raise --tolerance."
        )
        return (
            f"The error no longer decreases after {self._solver.call_count} solver calls. {cause}"
        )
