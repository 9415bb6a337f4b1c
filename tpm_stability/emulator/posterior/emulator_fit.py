"""The fit of all solver results, and the error in ln L that it predicts for itself."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tpm_stability.common.types import Array
from tpm_stability.emulator.model.kernel_surrogate import KernelSurrogate
from tpm_stability.emulator.model.posterior_package import (
    GroupModel,
    OutputLayout,
    PosteriorPackage,
    SolverInterface,
)
from tpm_stability.emulator.model.quantities import Products
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.gaussian_process import (
    GaussianProcess,
    Hyperparameters,
    fit_hyperparameters,
)
from tpm_stability.emulator.posterior.output_groups import encode_group, split_quantities
from tpm_stability.emulator.posterior.proposal import compute_cholesky, whiten_points
from tpm_stability.emulator.posterior.sensitivity import compute_likelihood_outputs
from tpm_stability.emulator.posterior.solver_results import SolverResult

# A derived parameter's width counts as at least this fraction of its value, since a solver's
# numerical noise can exceed the variation of one that is nearly constant.
MIN_DERIVED_WIDTH_FRACTION = 1e-4
_REFERENCE_INPUT_COUNT = 3
# The smallest width of a feature of TPM's transition, relative to that of M.
_MIN_FEATURE_WIDTH_FRACTION = 0.03
_MAX_DISTANCE_FACTOR, _MAX_NEARBY_DISTANCE_FACTOR = 1e14, 30.0


@dataclass(frozen=True)
class PosteriorShape:
    """The position and the shape of the posterior, in the emulator's d parameters.

    Attributes
    ----------
    centre : numpy.ndarray
        Shape (d,).
    cholesky : numpy.ndarray
        Shape (d, d): the lower Cholesky factor of the covariance.
    """

    centre: Array
    cholesky: Array

    @classmethod
    def from_points(cls, points: Array, temperature: float) -> Self:
        """Estimate it from `points`, of shape (n, d), of the posterior at `temperature`."""
        return cls(points.mean(0), compute_cholesky(points) / np.sqrt(temperature))

    @property
    def widths(self) -> Array:
        """The standard deviation of each parameter."""
        return np.array(np.linalg.norm(self.cholesky, axis=1))

    def compute_radii(self, points: Array) -> Array:
        """Compute the Mahalanobis distance of each of `points` from `centre`."""
        return np.array(np.linalg.norm(whiten_points(points, self.centre, self.cholesky), axis=1))

    def compute_distance_factors(self, points: Array) -> Array:
        """Compute the sixth power of the distance, in units of that of the posterior's tails."""
        ratios = self.compute_radii(points) ** 2 / (2 * len(self.centre) + 6)
        return np.array(np.minimum(ratios**3, _MAX_DISTANCE_FACTOR))


def _compute_feature_scales(
    interface: SolverInterface, shape: PosteriorShape
) -> tuple[Array, Array]:
    """Return the centre and the width of each feature in a posterior."""
    if not interface.transition_names:
        return shape.centre, shape.widths
    indices = [interface.parameter_names.index(name) for name in interface.transition_names[:3]]
    points = np.tile(shape.centre, (27, 1))
    points[:, indices] += shape.widths[indices] * list(itertools.product((-1.2, 0, 1.2), repeat=3))
    appended = interface.compute_features(points)[:, len(shape.centre) :]
    widths = np.maximum(appended.std(0), _MIN_FEATURE_WIDTH_FRACTION * shape.widths[indices[-1]])
    return np.append(shape.centre, appended.mean(0)), np.append(shape.widths, widths)


class EmulatorFit:
    """One Gaussian process for each group of outputs.

    Parameters
    ----------
    interface : SolverInterface
        The inputs.
    layout : OutputLayout
        The outputs.
    samples : sequence of tuple[SolverResult, dict]
        Each successful solver call, and its `convert_result`.
    posterior_shape : PosteriorShape
        The latest estimate of the posterior.
    previous : EmulatorFit or None
        Its hyperparameters are used until `tune_hyperparameters` is called.

    Attributes
    ----------
    package : PosteriorPackage
        The emulator, with no support.
    variances : list of float
        The variance of each process, in units of ln L squared. It is empty until it is tuned.
    """

    def __init__(
        self,
        interface: SolverInterface,
        layout: OutputLayout,
        samples: Sequence[tuple[SolverResult, Products]],
        posterior_shape: PosteriorShape,
        previous: EmulatorFit | None,
    ) -> None:
        self._interface, self._layout, self.posterior_shape = interface, layout, posterior_shape
        names, values = interface.parameter_names, [result.values for result, _ in samples]
        points = np.array([[entry[name] for name in names] for entry in values])
        self._centre, self._widths = _compute_feature_scales(interface, posterior_shape)
        self._points, self._distance_factors = (
            self._standardize_points(points),
            posterior_shape.compute_distance_factors(points),
        )
        self._parameters = points
        self._products = [products for _, products in samples]
        amplitudes = list(map(interface.select_amplitudes, values))
        self._groups = [
            encode_group(quantities, self._points, self._products, amplitudes)
            for quantities in split_quantities(layout.quantities)
        ]
        self._reference_inputs = [
            {
                "parameters": {name: entry[name] for name in names},
                "inputs": {name: entry[name] for name in interface.input_names},
            }
            for entry in values[-_REFERENCE_INPUT_COUNT:]
        ]
        self.variances: list[float] = []
        defaults = [Hyperparameters.create_default(interface.feature_count)] * len(self._groups)
        self._condition_processes(
            [p.hyperparameters for p in previous.processes] if previous else defaults
        )

    def _standardize_points(self, points: Array) -> Array:
        return (self._interface.compute_features(points) - self._centre) / self._widths

    def _condition_processes(self, hyperparameters: list[Hyperparameters]) -> None:
        self.processes = [
            GaussianProcess(self._points, self._distance_factors, entry)
            for entry in hyperparameters
        ]
        models = []
        for group, process in zip(self._groups, self.processes, strict=True):
            surrogate = KernelSurrogate(
                self._centre,
                self._widths,
                *process.hyperparameters.kernel,
                process.training_points,
                process.compute_coefficients(group.components),
                group.basis.astype(np.float32),
                group.mean,
            )
            models.append(GroupModel(group.quantities, surrogate, group.log_mask, group.scales))
        self.package = PosteriorPackage(
            self._interface, self._layout, models, self._reference_inputs
        )

    @property
    def degrees_of_freedom(self) -> int:
        """The number of training points beyond those that a linear fit needs."""
        return len(self._points) - self._points.shape[1] - 1

    def count_nearby_points(self, posterior_shape: PosteriorShape) -> int:
        """Count the training points within `posterior_shape` or its tails."""
        return int(
            np.sum(
                posterior_shape.compute_distance_factors(self._parameters)
                < _MAX_NEARBY_DISTANCE_FACTOR
            )
        )

    def tune_hyperparameters(
        self, model: EmulatedModel, gradient_points: Array, points: Array
    ) -> None:
        """Fit each process to the combinations of its outputs that matter.

        Parameters
        ----------
        model : EmulatedModel
            The chain's model.
        gradient_points : numpy.ndarray
            Shape (m, D): a few points of the posterior, at which ln L is differentiated.
        points : numpy.ndarray
            Shape (n, d): many points of the posterior, for the widths of the derived parameters.
        """
        outputs = []
        for index, group in enumerate(self._groups):
            projected = compute_likelihood_outputs(
                model, self.package, index, group, gradient_points
            )
            if group.quantities[0].name == "derived":
                projected = np.hstack([projected, self._scale_derived(index, points)])
            outputs.append(projected)
        self._condition_processes(
            [
                fit_hyperparameters(
                    self._points, self._distance_factors, values, process.hyperparameters
                )
                for values, process in zip(outputs, self.processes, strict=True)
            ]
        )
        self.variances = list(
            map(GaussianProcess.estimate_variance, self.processes, outputs, strict=True)
        )

    def _scale_derived(self, group_index: int, points: Array) -> Array:
        """Return the derived parameters in units of their posterior widths, as one r.m.s."""
        group = self._groups[group_index]
        features = self._interface.compute_features(points)
        widths = self.package.groups[group_index].surrogate(features).std(0)
        widths = np.maximum(widths, MIN_DERIVED_WIDTH_FRACTION)  # the outputs are near 1, or logs
        return np.array(group.components @ group.basis / widths / np.sqrt(len(widths)))

    def compute_error_covariances(self, points: Array) -> list[tuple[Array, float]]:
        """Predict the errors in ln L that each group causes.

        Parameters
        ----------
        points : numpy.ndarray
            Shape (m, d).

        Returns
        -------
        list of tuple[numpy.ndarray, float]
            For each group, their covariance, of shape (m, m), and the variance of the solver's
            noise. Before the fit is tuned, the units are arbitrary.
        """
        standardized = self._standardize_points(points)
        variances = self.variances or [1.0] * len(self.processes)
        return [
            (
                variance * process.compute_error_covariance(standardized),
                variance * process.hyperparameters.noise,
            )
            for variance, process in zip(variances, self.processes, strict=True)
        ]

    def predict_variances(self, points: Array) -> Array:
        """Predict the squared error in ln L, with the noise, at `points`, of shape (m, d)."""
        covariances = self.compute_error_covariances(points)
        return np.sum([np.abs(np.diag(matrix)) + noise for matrix, noise in covariances], axis=0)
