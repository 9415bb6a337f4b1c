"""Training of the network that separates accepted points from rejected ones around a posterior."""

import numpy as np

from tpm_stability.common.types import Array, Mask
from tpm_stability.emulator.model.posterior_package import BoundaryClassifier
from tpm_stability.emulator.posterior.emulator_fit import PosteriorShape

_HIDDEN_WIDTHS = (32, 32)
_STEP_COUNT, _BATCH_SIZE = 1500, 512
_INITIAL_LEARNING_RATE, _PEAK_LEARNING_RATE = 2e-3, 2e-2
# Points are ignored beyond this many standard deviations, plus twice the typical distance.
_EXTRA_RADIUS = 10.0


def train_classifier(
    points: Array, is_accepted: Mask, posterior_shape: PosteriorShape, rng: np.random.Generator
) -> BoundaryClassifier | None:
    """Fit the verdicts near the posterior.

    Parameters
    ----------
    points : numpy.ndarray
        Shape (n, d).
    is_accepted : numpy.ndarray
        Shape (n,), bool.
    posterior_shape : PosteriorShape
        The posterior.
    rng : numpy.random.Generator
        Seeds the weights and the batches.

    Returns
    -------
    BoundaryClassifier or None
        None if no point near the posterior was rejected.
    """
    if is_accepted.all():
        return None
    radii = posterior_shape.compute_radii(points)
    max_radius = max(_EXTRA_RADIUS + 2 * np.sqrt(points.shape[1]), radii[is_accepted].min())
    points, is_accepted = points[radii <= max_radius], is_accepted[radii <= max_radius]
    if is_accepted.all():
        return None
    # Importing torch takes seconds, and most runs see no rejection.
    from torch import nn

    from tpm_stability.common.mlp import build_mlp, limit_torch_threads
    from tpm_stability.stability.classifier_fit import fit_classifier

    whitening = np.linalg.inv(posterior_shape.cholesky).T / 2
    network = build_mlp([points.shape[1], *_HIDDEN_WIDTHS, 1], nn.SiLU, rng)
    with limit_torch_threads():
        for _ in fit_classifier(
            network,
            (points - posterior_shape.centre) @ whitening,
            is_accepted,
            step_count=_STEP_COUNT,
            batch_size=_BATCH_SIZE,
            initial_learning_rate=_INITIAL_LEARNING_RATE,
            peak_learning_rate=_PEAK_LEARNING_RATE,
            rng=rng,
        ):
            pass
    layers = [
        (layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy())
        for layer in network
        if isinstance(layer, nn.Linear)
    ]
    return BoundaryClassifier(posterior_shape.centre, whitening, layers)
