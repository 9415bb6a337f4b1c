"""The effect of an error in the emulator's outputs on the log-likelihood.

The data's errors are known only through the likelihoods, so each principal component of the
outputs is displaced, and the likelihoods are evaluated again.
"""

from dataclasses import replace

import numpy as np

from tpm_stability.common.types import Array
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.output_groups import EncodedGroup

_MAX_COMPONENT_COUNT = 50
# Steps are large, since a tabulated likelihood has no useful derivative at small scales.
_INITIAL_STEP, _MAX_CURVATURE, _MAX_REDUCTION_COUNT = 0.1, 4.0, 12
# The second-order error is all that remains for simulated data without noise. This is its weight.
_CURVATURE_WEIGHT = 0.25


def compute_likelihood_outputs(
    model: EmulatedModel,
    package: PosteriorPackage,
    group_index: int,
    group: EncodedGroup,
    gradient_points: Array,
) -> Array:
    """Project a group's training outputs on the gradient of ln L at some posterior points.

    Parameters
    ----------
    model : EmulatedModel
        The chain's model. Its package is `package` afterwards.
    package : PosteriorPackage
        A fit of the current training set.
    group_index : int
        The index of the group in ``package.groups``.
    group : EncodedGroup
        The training outputs of that group, at n points.
    gradient_points : numpy.ndarray
        Shape (m, D): points of the posterior.

    Returns
    -------
    numpy.ndarray
        Shape (n, k): linear functions of the outputs. The sum of their squared errors estimates
        the squared error in ln L.
    """
    fitted, groups = package.groups[group_index], list(package.groups)

    def compute_displaced(displacement: Array, points: Array) -> Array:
        surrogate = replace(fitted.surrogate, mean=fitted.surrogate.mean + displacement)
        groups[group_index] = replace(fitted, surrogate=surrogate)
        model.set_package(replace(package, groups=groups))
        return model.compute_logposts(points)

    central = compute_displaced(np.zeros_like(group.mean), gradient_points)
    gradient_points, central = gradient_points[central > -np.inf], central[central > -np.inf]
    components = group.components[:, : _MAX_COMPONENT_COUNT * bool(len(central))]
    gradients = np.zeros((components.shape[1], len(central)))
    curvatures = np.zeros(components.shape[1])
    for index, values in enumerate(components.T):
        direction = group.basis[index]
        step = max(np.median(np.abs(values)), _INITIAL_STEP / np.abs(direction).max())
        for _ in range(_MAX_REDUCTION_COUNT):
            # One point sets the step, and only then are all of them evaluated.
            for count in (1, len(central)):
                upper, lower = (
                    compute_displaced(sign * step * direction, gradient_points[:count])
                    for sign in (1, -1)
                )
                curvature = np.abs(upper + lower - 2 * central[:count]).mean()
                if not curvature < _MAX_CURVATURE:
                    break
            else:
                gradients[index] = (upper - lower) / 2 / step
                curvatures[index] = curvature / step**2
                break
            step /= np.clip(np.sqrt(curvature), 2, 100)
    model.set_package(package)
    first_order = components @ gradients / np.sqrt(max(len(central), 1))
    return np.hstack([first_order, _CURVATURE_WEIGHT * components * np.sqrt(curvatures)])
