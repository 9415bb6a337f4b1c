"""The priors and the `ref` distributions of a chain, without its theories and likelihoods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.parameterization import Parameterization
from cobaya.prior import Prior

from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.priors import get_centre_and_width
from tpm_stability.common.errors import convert_to_user_error
from tpm_stability.common.settings import normalize_value
from tpm_stability.common.types import Array, Mask
from tpm_stability.emulator.posterior.proposal import StudentMixture

# As fractions of the prior's standard deviation.
_DEFAULT_WIDTH_FRACTION, _MIN_WIDTH_FRACTION, _BROAD_WIDTH_FRACTION = 0.02, 1e-5, 0.2
_SEARCH_SCALE, _SEARCH_DEGREES_OF_FREEDOM = 2.0, 3.0


class ChainPrior:
    """The D sampled parameters of a chain.

    Parameters
    ----------
    info : dict
        The chain's input, or its `expand_defaults`.
    sampled_names : list of str
        The order of a point's coordinates.

    Attributes
    ----------
    centre : numpy.ndarray
        Shape (D,): the centre of each `ref`.
    widths : numpy.ndarray
        Shape (D,): the larger of the width of `ref` and `proposal`. Without either, it is that of
        the prior, or a small part of it if `ref` is a point.
    max_widths : numpy.ndarray
        Shape (D,): the standard deviation of each prior.
    is_broad : numpy.ndarray
        Shape (D,), bool: whether `ref` covers much of the prior.
    """

    def __init__(self, info: Info, sampled_names: list[str]) -> None:
        params = {name: info["params"][name] for name in sampled_names} | info["params"]
        with convert_to_user_error("The priors are not valid"):
            self._parameterization = Parameterization(params)
            self._prior = prior = Prior(self._parameterization, info.get("prior"))
        self.sampled_names = sampled_names
        self.centre, ref_widths = np.transpose(
            list(map(get_centre_and_width, prior.ref_pdf, prior.pdf, strict=True))
        )
        self.max_widths = np.array([np.diff(pdf.interval(0.68))[0] / 2 for pdf in prior.pdf])
        has_no_ref = [isinstance(ref, float) and np.isnan(ref) for ref in prior.ref_pdf]
        ref_widths = np.where(np.array(has_no_ref), self.max_widths, np.nan_to_num(ref_widths))
        proposals = self._parameterization.get_sampled_params_proposals()
        widths = np.maximum(ref_widths, [proposals[name] or 0 for name in sampled_names])
        widths = np.where(widths > 0, widths, _DEFAULT_WIDTH_FRACTION * self.max_widths)
        self.widths = widths.clip(_MIN_WIDTH_FRACTION * self.max_widths, self.max_widths)
        self.is_broad: Mask = ref_widths > _BROAD_WIDTH_FRACTION * self.max_widths

    def find_allowed(self, points: Array) -> Mask:
        """Return whether the prior is nonzero at each of `points`, of shape (n, D)."""
        with convert_to_user_error("A prior or a function in params failed"):
            return np.array([self._prior.logp(point) > -np.inf for point in points], bool)

    def build_point(self, values: Mapping[str, Any]) -> Array:
        """Return a point with these `values` by name, and `centre` for the other parameters."""
        defaults = zip(self.sampled_names, self.centre, strict=True)
        return np.array([values.get(name, default) for name, default in defaults], float)

    def compute_inputs(self, point: Array) -> dict[str, Any]:
        """Return all input parameters at `point`, of shape (D,), normalized."""
        with convert_to_user_error("A function in params failed"), np.errstate(all="ignore"):
            return dict(normalize_value(self._parameterization.to_input(point)))

    def build_search_distribution(self, centre: Array) -> StudentMixture:
        """Return a distribution with heavy tails around `centre`, wider than `ref`."""
        cholesky = np.diag(np.minimum(_SEARCH_SCALE * self.widths, self.max_widths))
        return StudentMixture(np.ones(1), centre[None], cholesky[None], _SEARCH_DEGREES_OF_FREEDOM)
