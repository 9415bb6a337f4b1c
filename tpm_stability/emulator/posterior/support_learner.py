"""Learning, around the posterior, which points the real theory rejects.

There are two boundaries. That of the background check is learned from thousands of cheap verdicts,
and the chain asks the check itself near it. That of the solver's own failures, which is the only
one for a theory without a check, is learned from solver calls.
"""

import logging
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from tpm_stability.common.types import Array, Indices, Mask
from tpm_stability.emulator.model.posterior_package import BoundaryClassifier, Support
from tpm_stability.emulator.posterior.acquisition import iter_farthest_rows
from tpm_stability.emulator.posterior.classifier_training import train_classifier
from tpm_stability.emulator.posterior.emulator_fit import PosteriorShape
from tpm_stability.emulator.posterior.proposal import whiten_points
from tpm_stability.emulator.posterior.sampler import Sample
from tpm_stability.emulator.posterior.solver import Solver
from tpm_stability.stability.verdicts import Verdict

logger = logging.getLogger(__name__)

# Posterior weights: the most that a classifier may get wrong, and the narrowest band to test.
_MAX_MISCLASSIFIED_WEIGHT, _MIN_BAND_WEIGHT, _MAX_BAND_WEIGHT = 0.002, 0.02, 0.5
_UNCERTAIN_LOGIT = 4.0
_MIN_BAND_CALL_COUNT = 20
_BAND_CHECK_COUNT, _CALIBRATION_CHECK_COUNT = 250, 1000
_MARGIN_FACTOR = 1.5


class SupportLearner:
    """Keeps the classifiers of a run up to date with the solver's verdicts.

    Parameters
    ----------
    solver : Solver
        The real model.
    rng : numpy.random.Generator
        Seeds the training, and the choice of points.

    Attributes
    ----------
    support : Support
        The current classifiers.
    excluded_weight : float or None
        The estimated posterior weight that the chain rejects and the check would accept, if there
        is a check.
    misclassified_weight : float
        The estimated posterior weight that the classifier of failures gets wrong.
    """

    def __init__(self, solver: Solver, rng: np.random.Generator) -> None:
        self._solver, self._rng, self.support = solver, rng, Support()
        self.excluded_weight: float | None = None
        self.misclassified_weight = 0.0
        self._band_weight: float | None = None

    def find_supported(self, points: Array) -> Mask:
        """Return which `points`, of shape (n, D), both classifiers accept."""
        parameters = points[:, self._solver.parameter_indices]
        stability, failure = self.support.stability, self.support.failure
        return _predict_accepted(stability, parameters) & _predict_accepted(failure, parameters)

    def _get_check_labels(self) -> tuple[Array, Mask]:
        solver = self._solver
        count = len(solver.check_verdicts) * solver.has_check
        points = np.reshape(solver.checked_points[:count], (count, len(solver.parameter_indices)))
        return points, np.array(solver.check_verdicts[:count], bool)

    def _get_call_labels(self) -> tuple[Array, Mask]:
        points, verdicts = self._solver.list_called_points()
        is_decided = verdicts != Verdict.UNKNOWN
        return points[is_decided], verdicts[is_decided] == Verdict.STABLE

    def update_classifiers(self, posterior_shape: PosteriorShape) -> bool:
        """Train again each classifier that contradicts a verdict near the posterior.

        Parameters
        ----------
        posterior_shape : PosteriorShape
            The posterior.

        Returns
        -------
        bool
            Whether a classifier changed.
        """
        previous = self.support
        labels = {"stability": self._get_check_labels(), "failure": self._get_call_labels()}
        for name, (points, is_accepted) in labels.items():
            if np.any(_predict_accepted(getattr(previous, name), points) != is_accepted):
                classifier = train_classifier(points, is_accepted, posterior_shape, self._rng)
                changes: dict[str, Any] = {name: classifier}
                self.support = replace(self.support, **changes)
        return any(getattr(self.support, name) is not getattr(previous, name) for name in labels)

    def check_points(self, points: Array) -> tuple[Mask, float]:
        """Return which `points` pass the check, and the fraction that was predicted wrongly."""
        is_accepted = self._solver.check_points(points)
        parameters = points[:, self._solver.parameter_indices]
        is_wrong = is_accepted != _predict_accepted(self.support.stability, parameters)
        return is_accepted, float(is_wrong.mean()) if len(points) else 0.0

    def _pool_points(self, sample: Sample, classifier: BoundaryClassifier) -> tuple[Array, Array]:
        """Return the posterior's points on both sides of a boundary, nearest first, and logits."""
        points = np.vstack(
            [sample.history.select_distinct(self._rng).points, sample.unsupported_points]
        )
        logits = classifier.compute_logits(points[:, self._solver.parameter_indices])
        order = np.argsort(np.abs(logits))
        return points[order], logits[order].astype(float)

    def refine_stability(self, sample: Sample) -> float:
        """Run the check near its boundary, and return the weight of `sample` that was wrong."""
        if not self.support.stability:
            return 0.0
        points, _ = self._pool_points(sample, self.support.stability)
        _, wrong_fraction = self.check_points(points[:_BAND_CHECK_COUNT])
        return wrong_fraction * min(_BAND_CHECK_COUNT / len(points), 1)

    def calibrate_margin(self, sample: Sample, step_seconds: float) -> None:
        """Set the band in which a chain runs the check, from verdicts at new points.

        Parameters
        ----------
        sample : Sample
            A sample of the posterior.
        step_seconds : float
            The time of the chain's likelihoods, in s. A check that is faster is always run.
        """
        self.excluded_weight = 0.0 if self._solver.has_check else None
        if not (classifier := self.support.stability):
            return
        if self._solver.check_seconds <= step_seconds:
            self.support = replace(self.support, margin=np.inf)
            return
        points, logits = self._pool_points(sample, classifier)
        min_margin = abs(logits[int(_MIN_BAND_WEIGHT * len(points))])
        rows = self._rng.permutation(len(points))[:_CALIBRATION_CHECK_COUNT]
        is_wrong = self._solver.check_points(points[rows]) != (logits[rows] > 0)
        wrong_logits = logits[rows][is_wrong]
        # One isolated error must not make the chain check every point.
        second_largest = np.sort(np.append(np.abs(wrong_logits), [0, 0]))[-2]
        margin = max(_MARGIN_FACTOR * second_largest, min(min_margin, 2 * _UNCERTAIN_LOGIT))
        self.support = replace(self.support, margin=float(margin))
        self.excluded_weight = float(np.sum(wrong_logits <= -margin) / len(rows))

    def test_failure_boundary(self, sample: Sample, posterior_shape: PosteriorShape) -> bool:
        """Run the solver at the posterior's points that are nearest to its predicted failures.

        Each call narrows the band of points to a few times the weight that was wrong.

        Parameters
        ----------
        sample : Sample
            A sample of the posterior.
        posterior_shape : PosteriorShape
            The posterior.

        Returns
        -------
        bool
            Whether the weight that the classifier gets wrong is small enough.
        """
        self.misclassified_weight = 0.0
        if not self.support.failure:
            return True
        solver = self._solver
        points, logits = self._pool_points(sample, self.support.failure)
        is_stable = _predict_accepted(self.support.stability, points[:, solver.parameter_indices])
        points, logits = points[is_stable], logits[is_stable]
        if self._band_weight is None:
            verdicts = self.find_nearest_verdicts(points, posterior_shape)
            is_uncertain = np.isin(verdicts, (Verdict.FAILED, Verdict.UNSTABLE)) | (
                logits < _UNCERTAIN_LOGIT
            )
            self.misclassified_weight = float(is_uncertain.mean())
            if self.misclassified_weight <= _MAX_MISCLASSIFIED_WEIGHT:
                return True
            self._band_weight = 2 * self.misclassified_weight
        band_weight = float(np.clip(self._band_weight, _MIN_BAND_WEIGHT, _MAX_BAND_WEIGHT))
        count = solver.round_up_count(max(_MIN_BAND_CALL_COUNT, 2 * len(solver.parameter_indices)))
        rows = np.unique(np.linspace(0, band_weight * len(points), count).astype(int))
        rows = rows[solver.check_points(points[rows])]
        verdicts = np.array([result.verdict for result in solver.solve_points(points[rows])])
        is_wrong = (verdicts == Verdict.STABLE) != (logits[rows] > 0)
        self.misclassified_weight = float(band_weight * is_wrong.sum() / max(len(rows), 1))
        self._band_weight = 4 * (self.misclassified_weight + 0.5 * band_weight / count)
        logger.info(
            "Solver failures: %d of %d calls in the %.0f%% of the posterior nearest to them were "
            "predicted wrongly.",
            *(is_wrong.sum(), len(rows), 100 * band_weight),
        )
        return (
            band_weight <= _MIN_BAND_WEIGHT
            and self.misclassified_weight <= _MAX_MISCLASSIFIED_WEIGHT
        )

    def probe_excluded_region(self, sample: Sample) -> Array:
        """Run the solver where the classifier of failures rejects a chain's likely proposals.

        A band of failures can hide a region in which the solver succeeds again.

        Parameters
        ----------
        sample : Sample
            A sample of the posterior.

        Returns
        -------
        numpy.ndarray
            Shape (m, D): the points, away from the boundary, at which the solver succeeded.
        """
        solver, points = self._solver, sample.unsupported_points
        parameters = points[:, solver.parameter_indices]
        if not (classifier := self.support.failure):
            return points[:0]
        pooled_points, logits = self._pool_points(sample, classifier)
        band_logit = abs(logits[int(_MIN_BAND_WEIGHT * len(logits))])
        is_excluded = _predict_accepted(self.support.stability, parameters)
        is_excluded &= classifier.compute_logits(parameters) < -band_logit
        if is_excluded.sum() <= max(_MAX_MISCLASSIFIED_WEIGHT * len(pooled_points), 1):
            return points[:0]
        points, count = points[is_excluded], solver.round_up_count(_MIN_BAND_CALL_COUNT)
        random_rows = self._rng.permutation(len(points))[: count // 2]
        parameters = parameters[is_excluded]
        known_points = np.vstack([solver.list_called_points()[0], parameters[random_rows]])
        farthest_rows = islice(iter_farthest_rows(parameters, known_points), count - count // 2)
        points = points[[*random_rows, *farthest_rows]]
        points = points[solver.check_points(points)]
        is_solved = [result.verdict == Verdict.STABLE for result in solver.solve_points(points)]
        logger.info(
            "Solver failures: %d of %d calls beyond their boundary succeeded.",
            *(sum(is_solved), len(points)),
        )
        if any(is_solved):
            self._band_weight = None
        return points[np.array(is_solved, bool)]

    def find_nearest_verdicts(self, points: Array, posterior_shape: PosteriorShape) -> Indices:
        """Return the `Verdict` of the solver call nearest to each of `points`, of shape (n, D)."""
        called_points, verdicts = self._solver.list_called_points()
        called, queried = (
            whiten_points(values, posterior_shape.centre, posterior_shape.cholesky)
            for values in (called_points, points[:, self._solver.parameter_indices])
        )
        return np.array(verdicts[KDTree(called).query(queried)[1]])


def _predict_accepted(classifier: BoundaryClassifier | None, points: Array) -> Mask:
    return classifier.compute_logits(points) > 0 if classifier else np.ones(len(points), bool)
