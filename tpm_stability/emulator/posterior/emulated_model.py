"""The chain's Cobaya model with the emulator as its theory, evaluated in this process."""

import logging
import time

import numpy as np
from cobaya.model import get_model

from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.common.errors import convert_to_user_error
from tpm_stability.common.logs import preserve_root_logger
from tpm_stability.common.types import Array
from tpm_stability.emulator.cobaya_theory import Emulator
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.posterior.chain_info import MODEL_KEYS, find_components
from tpm_stability.emulator.posterior_predictor import PosteriorPredictor

_FAILURE_PREFIX = "The model failed with the emulator"


class EmulatedModel:
    """The emulated posterior, as a function of the D sampled parameters.

    Parameters
    ----------
    info : dict
        A Cobaya input whose theory is the emulator. Its package need not be validated.
    sampled_names : list of str
        The order of a point's coordinates.

    Attributes
    ----------
    theory : Emulator
        The model's emulator.
    step_seconds : float
        The time per point in the latest call of `compute_logposts`, in s.
    """

    def __init__(self, info: Info, sampled_names: list[str]) -> None:
        info = read_yaml({key: info[key] for key in MODEL_KEYS if info.get(key)})
        (name,) = find_components(info["theory"], "Emulator")
        info["theory"][name] |= {"accept_errors": True}
        with preserve_root_logger(), convert_to_user_error("The emulator could not be set up"):
            self._model = get_model(info)
        self.theory: Emulator = self._model.theory[name]
        # An extrapolated spectrum can be unphysical, and a likelihood may then raise.
        for likelihood in self._model.likelihood.values():
            likelihood.stop_at_error = False
        self.theory.log = logging.Logger(name, logging.CRITICAL)
        self.set_sampled_names(sampled_names)
        self.step_seconds = 0.0

    def set_sampled_names(self, sampled_names: list[str]) -> None:
        """Take the coordinates of later points in the order of `sampled_names`."""
        self._order = list(map(sampled_names.index, self._model.parameterization.sampled_params()))

    @property
    def predictor(self) -> PosteriorPredictor:
        """The emulator's predictor, if its package is a `PosteriorPackage`."""
        assert isinstance(self.theory.predictor, PosteriorPredictor)
        return self.theory.predictor

    def set_package(self, package: PosteriorPackage) -> None:
        """Use `package`, which has the layout of the one that was loaded, from now on."""
        self.predictor.package = package

    def compute_logposts(self, points: Array) -> Array:
        """Return the log-posterior at `points`, of shape (n, D), or -inf where it is not finite."""
        start_time = time.perf_counter()
        with convert_to_user_error(_FAILURE_PREFIX), np.errstate(all="ignore"):
            logposts = [self._model.logpost(row, cached=False) for row in points[:, self._order]]
        if len(points):
            self.step_seconds = (time.perf_counter() - start_time) / len(points)
        return np.where(np.isfinite(logposts), logposts, -np.inf)

    def evaluate_point(self, point: Array) -> tuple[dict[str, float], dict[str, float]]:
        """Return the log-likelihoods and the derived parameters at `point`, of shape (D,)."""
        with convert_to_user_error(_FAILURE_PREFIX), np.errstate(all="ignore"):
            loglikes, derived = self._model.loglikes(point[self._order], as_dict=True, cached=False)
        return dict(loglikes), dict(derived)
