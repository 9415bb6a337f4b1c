"""An emulator that is trained around one posterior, and its evaluation without validity checks."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tpm_stability.common.types import Array, Mask
from tpm_stability.emulator.model.kernel_surrogate import KernelSurrogate
from tpm_stability.emulator.model.quantities import Products
from tpm_stability.emulator.model.recorded_calls import Template
from tpm_stability.emulator.model.scaling import compute_amplitude_factor
from tpm_stability.emulator.model.surrogate import Layers, apply_layers
from tpm_stability.emulator.model.tabulated import TabulatedQuantity
from tpm_stability.emulator.model.transition_features import (
    FEATURE_COUNT,
    compute_transition_features,
)

_REFERENCE_TAU, _TAU_OFFSET = 0.055, 0.005


@dataclass(frozen=True)
class OutputLayout:
    """Everything that a chain reads from its solver.

    Attributes
    ----------
    quantities : dict[str, TabulatedQuantity]
        The arrays, by name. ``derived`` holds the derived parameters.
    derived_names : tuple of str
        The chain's name of each element of ``derived``.
    calls : dict[str, Template]
        The structure of the result of each getter that has no entry in the registry of quantities,
        by `compute_call_key`. Its arrays are the quantities that `get_leaf_name` names.
    """

    quantities: dict[str, TabulatedQuantity]
    derived_names: tuple[str, ...]
    calls: dict[str, Template]


@dataclass(frozen=True)
class SolverInterface:
    """How the emulated theories are connected to a chain.

    Attributes
    ----------
    solver_id : str
        Their names and versions.
    theory_names : list of str
        Their keys in the chain's ``theory`` block.
    parameter_names : list of str
        The d sampled parameters on which they depend: the inputs of the emulator.
    input_names : list of str
        The parameters that they read, which may be fixed or functions of sampled ones.
    amplitude_inputs : dict[str, str]
        The chain's names of CAMB's ``As`` and ``tau``, if those are inputs.
    requirement_names : list of str
        The requirements that they provide through recorded getters.
    transition_names : list of str
        TPM's ``Log_aT``, ``sig`` and ``M``, if its spectra are emulated and all three are sampled,
        and then ``c`` if that is sampled. Otherwise it is empty.
    """

    solver_id: str
    theory_names: list[str]
    parameter_names: list[str]
    input_names: list[str]
    amplitude_inputs: dict[str, str]
    requirement_names: list[str]
    transition_names: list[str] = field(default_factory=list)

    @property
    def feature_count(self) -> int:
        """The number of columns that `compute_features` returns."""
        return len(self.parameter_names) + FEATURE_COUNT * bool(self.transition_names)

    def compute_features(self, points: Array) -> Array:
        """Transform parameters so that the solver's outputs are closer to linear in them.

        A sampled optical depth is made logarithmic, with unit slope at `_REFERENCE_TAU`, since the
        polarization at low l is close to a power law in it. For TPM, the result of
        `compute_transition_features` is appended. Both transforms are part of the package format.

        Parameters
        ----------
        points : numpy.ndarray
            Shape (..., d): the values of `parameter_names`.

        Returns
        -------
        numpy.ndarray
            Shape (..., feature_count).
        """
        features = points
        if (name := self.amplitude_inputs.get("tau")) in self.parameter_names:
            features, index = points.copy(), self.parameter_names.index(name)
            ratios = (np.abs(points[..., index]) + _TAU_OFFSET) / (_REFERENCE_TAU + _TAU_OFFSET)
            features[..., index] = _REFERENCE_TAU + (_REFERENCE_TAU + _TAU_OFFSET) * np.log(ratios)
        if not self.transition_names:
            return features
        indices = map(self.parameter_names.index, self.transition_names)
        appended = compute_transition_features(*(points[..., index, None] for index in indices))
        return np.concatenate([features, appended], axis=-1)

    def select_amplitudes(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return the argument of `compute_amplitude_factor`, given the solver's `inputs`."""
        return {name: inputs[chain_name] for name, chain_name in self.amplitude_inputs.items()}


@dataclass(frozen=True)
class GroupModel:
    """The fit of several quantities that share one Gaussian process.

    Attributes
    ----------
    quantities : list of TabulatedQuantity
        The outputs of `surrogate` are their elements, in this order.
    surrogate : KernelSurrogate
        The fitted function.
    log_mask : numpy.ndarray
        Shape (n_outputs,), bool: which outputs are logarithms.
    scales : numpy.ndarray
        Shape (n_outputs,): the factor from each fitted value, after any exponential, to the output.
    """

    quantities: list[TabulatedQuantity]
    surrogate: KernelSurrogate
    log_mask: Mask
    scales: Array

    @cached_property
    def slices(self) -> list[slice]:
        """The range of each quantity among the outputs."""
        ends = itertools.accumulate((math.prod(q.shape) for q in self.quantities), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def predict_at(self, features: Array, amplitudes: Mapping[str, float]) -> Products:
        """Evaluate the quantities for one result of `compute_features` and `select_amplitudes`."""
        values = self.surrogate(features)
        np.exp(values, out=values, where=self.log_mask)
        values *= self.scales
        products = {}
        for quantity, outputs in zip(self.quantities, self.slices, strict=True):
            products[quantity.name] = product = values[outputs].reshape(quantity.shape)
            if any(quantity.spec.amplitude_powers):
                product *= compute_amplitude_factor(quantity, amplitudes)
        return products


@dataclass(frozen=True)
class BoundaryClassifier:
    """A network whose logit is positive where the theory accepts a point.

    Attributes
    ----------
    centre : numpy.ndarray
        Shape (d,).
    whitening : numpy.ndarray
        Shape (d, d). The network's input is ``(point - centre) @ whitening``.
    layers : list of tuple[numpy.ndarray, numpy.ndarray]
        The network, as `apply_layers` takes it.
    """

    centre: Array
    whitening: Array
    layers: Layers

    def compute_logits(self, points: Array) -> Array:
        """Map `points`, of shape (..., d), to logits of shape (...)."""
        return apply_layers(self.layers, (points - self.centre) @ self.whitening)[..., 0]


@dataclass(frozen=True)
class Support:
    """Where the real theory accepts a point. With no classifier, it accepts every point.

    Attributes
    ----------
    stability : BoundaryClassifier or None
        Predicts the verdict of the background check.
    margin : float
        The background check itself decides where the absolute logit of `stability` is below this.
    failure : BoundaryClassifier or None
        Predicts whether the solver gives a result at a point that passes the check.
    """

    stability: BoundaryClassifier | None = None
    margin: float = 0.0
    failure: BoundaryClassifier | None = None


@dataclass(frozen=True)
class PosteriorPackage:
    """The content of the files of a package that ``tpm-emulate run`` wrote.

    Attributes
    ----------
    interface : SolverInterface
        The inputs.
    layout : OutputLayout
        The outputs.
    groups : list of GroupModel
        The fits, which cover each quantity of `layout` once.
    reference_inputs : list of dict
        For a few training points, ``parameters`` has the emulator's inputs and ``inputs`` the
        solver's, by name. They detect a chain with other fixed values or functions.
    settings : dict[str, object]
        The options of the theories, the likelihoods and the priors for which it was trained.
    requests : list of str
        The `compute_call_key` of the options of each requirement in `interface.requirement_names`.
    support : Support
        Where the theory accepts a point.
    is_validated : bool
        Whether it passed validation against the solver.
    """

    interface: SolverInterface
    layout: OutputLayout
    groups: list[GroupModel]
    reference_inputs: list[dict[str, Any]]
    settings: dict[str, Any] = field(default_factory=dict)
    requests: list[str] = field(default_factory=list)
    support: Support = Support()
    is_validated: bool = False

    def predict_at(self, point: Array, inputs: Mapping[str, Any]) -> Products:
        """Evaluate all quantities at one point, with no check of stability or accuracy.

        Parameters
        ----------
        point : numpy.ndarray
            Shape (d,): the values of ``interface.parameter_names``.
        inputs : Mapping[str, object]
            The values of ``interface.input_names`` at that point.

        Returns
        -------
        dict[str, numpy.ndarray]
            Each quantity of `layout`.
        """
        amplitudes = self.interface.select_amplitudes(inputs)
        features = self.interface.compute_features(point)
        products: Products = {}
        for group in self.groups:
            products |= group.predict_at(features, amplitudes)
        return products
