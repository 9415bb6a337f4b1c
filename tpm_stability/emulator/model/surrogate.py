"""A fitted function of the parameters, evaluated in NumPy: a polynomial, plus a dense network."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tpm_stability.common.types import Array, Indices
from tpm_stability.emulator.model.parameter_space import ParameterSpace
from tpm_stability.storage.safe_load import FileFormatError
from tpm_stability.storage.structure import ArrayOf, require_structure

# For each dense layer, its weights, of shape (n_in, n_out), and its bias, of shape (n_out,).
type Layers = list[tuple[Array, Array]]

# The limits of the curvature c of `FeatureTransform`, which are part of the package format. The
# minimum makes the transform linear to 1e-9. The maximum is that of a range with high / low = 10,
# so the slope of the transform varies by at most that factor.
_MIN_CURVATURE, _MAX_CURVATURE = 1e-9, 9.0
# Above any degree that training selects. It stops a damaged file from requesting a huge table.
_MAX_DEGREE = 10_000


class FeatureTransform:
    """The map from the unit cube to the inputs of a surrogate, in [-1, 1].

    A coordinate u maps to ``2 * ln(1 + c * u) / ln(1 + c) - 1``, with ``c = high / low - 1``
    limited to 9. Below that limit, the feature is linear in the logarithm of the parameter. Spectra
    are close to power laws in tau, h and the densities, which polynomials fit best in logarithms.
    If ``low <= 0``, the feature is linear in the parameter.

    Parameters
    ----------
    space : ParameterSpace
        Its d ranges give `low` and `high`.
    """

    def __init__(self, space: ParameterSpace) -> None:
        relative_widths = [
            (high - low) / low if low > 0 else 0 for low, high in space.ranges.values()
        ]
        self._curvature = np.clip(relative_widths, _MIN_CURVATURE, _MAX_CURVATURE)
        self._scale = 2 / np.log1p(self._curvature)

    def __call__(self, unit_points: Array) -> Array:
        """Map `unit_points`, of shape (..., d), to features of that shape, clipped to [-1, 1]."""
        features: Array = np.log1p(self._curvature * unit_points) * self._scale - 1
        return np.minimum(np.maximum(features, -1), 1)


def evaluate_chebyshev_terms(features: Array, degrees: Indices) -> Array:
    """Evaluate products of Chebyshev polynomials of the first kind.

    Term j is the product over i of ``T_n(features[..., i])``, with ``n = degrees[i, j]``.

    Parameters
    ----------
    features : numpy.ndarray
        Shape (..., d), in [-1, 1].
    degrees : numpy.ndarray
        Shape (d, n_terms), int, non-negative.

    Returns
    -------
    numpy.ndarray
        Shape (..., n_terms).
    """
    polynomials = np.cos(np.arccos(features)[..., None] * np.arange(degrees.max() + 1))
    terms: Array = polynomials[..., 0, :].take(degrees[0], axis=-1)
    for feature_index in range(1, len(degrees)):
        terms *= polynomials[..., feature_index, :].take(degrees[feature_index], axis=-1)
    return terms


def apply_layers(layers: Layers, features: Array) -> Array:
    """Evaluate a dense network, with the SiLU activation after every layer but the last.

    Parameters
    ----------
    layers : list of tuple[numpy.ndarray, numpy.ndarray]
        At least one pair of weights, of shape (n_in, n_out), and bias, of shape (n_out,).
    features : numpy.ndarray
        Shape (..., d). It is converted to float32.

    Returns
    -------
    numpy.ndarray
        Shape (..., n_out) of the last layer.
    """
    activations: np.ndarray = features.astype(np.float32)
    for weights, bias in layers[:-1]:
        # SiLU(x) = x / (1 + exp(-x)) = x/2 * (1 + tanh(x/2)). The second form cannot overflow.
        half_input = (activations @ weights + bias) / 2
        activations = half_input * (1 + np.tanh(half_input))
    output_weights, output_bias = layers[-1]
    return np.asarray(activations @ output_weights + output_bias)


def collect_layer_arrays(layers: Layers) -> dict[str, np.ndarray]:
    """Return the weights and the biases of `layers` under their stored keys."""
    arrays: dict[str, np.ndarray] = {}
    for index, (weights, bias) in enumerate(layers):
        arrays |= {f"weights_{index}": weights, f"bias_{index}": bias}
    return arrays


def parse_layers(
    arrays: Mapping[str, np.ndarray], name: str, input_count: int, output_count: int
) -> Layers:
    """Validate and convert the stored layers of a network.

    Parameters
    ----------
    arrays : Mapping[str, numpy.ndarray]
        The result of `collect_layer_arrays`. Other keys are ignored.
    name : str
        The name of the network, for messages.
    input_count, output_count : int
        The expected widths of the first and the last layer.

    Returns
    -------
    list of tuple[numpy.ndarray, numpy.ndarray]
        The layers, if any.

    Raises
    ------
    FileFormatError
        If an array is missing, or has the wrong dtype or shape.
    """
    # Both arrays of a layer are counted, so that a missing one is detected.
    layer_count = (sum(key.startswith(("weights_", "bias_")) for key in arrays) + 1) // 2
    hidden_widths = [f"width_{index}" for index in range(1, layer_count)]
    widths: list[int | str] = [input_count, *hidden_widths, output_count]
    layer_keys = [(f"weights_{index}", f"bias_{index}") for index in range(layer_count)]
    schema = {}
    for index, (weights_key, bias_key) in enumerate(layer_keys):
        schema[weights_key] = ArrayOf("f", tuple(widths[index : index + 2]))
        schema[bias_key] = ArrayOf("f", tuple(widths[index + 1 : index + 2]))
    require_structure({name: arrays}, {name: schema})
    return [(arrays[weights_key], arrays[bias_key]) for weights_key, bias_key in layer_keys]


@dataclass
class Surrogate:
    """A fitted function: ``(polynomial(features) + network(features)) @ basis + mean``.

    Attributes
    ----------
    degrees : numpy.ndarray
        Shape (d, n_terms), int: the Chebyshev degree of each feature in each term.
    coefficients : numpy.ndarray
        Shape (n_terms, n_components): the coefficient of each term in each principal component.
    basis : numpy.ndarray
        Shape (n_components, n_outputs): the principal axes, in the units of the outputs.
    mean : numpy.ndarray
        Shape (n_outputs,): the offset of the outputs.
    layers : list of tuple[numpy.ndarray, numpy.ndarray]
        The network from d features to n_components, as `apply_layers` takes it. It is empty if
        there is no network.
    """

    degrees: Indices
    coefficients: Array
    basis: Array
    mean: Array
    layers: Layers = field(default_factory=list)

    def __call__(self, features: Array) -> Array:
        """Evaluate the function.

        Parameters
        ----------
        features : numpy.ndarray
            Shape (..., d): the result of `FeatureTransform`.

        Returns
        -------
        numpy.ndarray
            Shape (..., n_outputs): a new array.
        """
        # Single precision halves the memory traffic. Its rounding error affects only the deviation
        # from `mean`, which is in double precision.
        terms = evaluate_chebyshev_terms(features, self.degrees).astype(np.float32)
        components = terms @ self.coefficients
        if self.layers:
            components += apply_layers(self.layers, features)
        return components @ self.basis + self.mean

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays under their stored keys."""
        arrays = {
            "degrees": self.degrees,
            "coefficients": self.coefficients,
            "basis": self.basis,
            "mean": self.mean,
        }
        return arrays | collect_layer_arrays(self.layers)

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], name: str, feature_count: int, output_count: int
    ) -> Self:
        """Validate and convert stored arrays.

        Parameters
        ----------
        arrays : Mapping[str, numpy.ndarray]
            The result of `to_arrays`. Other keys are ignored.
        name : str
            The name of the fitted function, for messages.
        feature_count, output_count : int
            The expected numbers of inputs and of outputs.

        Returns
        -------
        Surrogate
            The fitted function.

        Raises
        ------
        FileFormatError
            If an array is missing, or has the wrong dtype or shape, or a degree is invalid.
        """
        schema = {
            "degrees": ArrayOf("iu", (feature_count, "term")),
            "coefficients": ArrayOf("f", ("term", "component")),
            "basis": ArrayOf("f", ("component", output_count)),
            "mean": ArrayOf("f", (output_count,)),
        }
        require_structure({name: arrays}, {name: schema})
        degrees = arrays["degrees"].astype(np.intp)
        if not (degrees.size and 0 <= degrees.min() <= degrees.max() <= _MAX_DEGREE):
            raise FileFormatError(f"the polynomial degrees of {name} are invalid")
        layers = parse_layers(arrays, name, feature_count, len(arrays["basis"]))
        return cls(degrees, arrays["coefficients"], arrays["basis"], arrays["mean"], layers)
