"""Evaluation of a chain's theory at given points, outside Cobaya's own evaluation."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from cobaya.model import Model

from tpm_stability.cobaya_adapter.model_inputs import compute_input
from tpm_stability.cobaya_adapter.priors import get_centre_and_width
from tpm_stability.cobaya_adapter.signature import is_user_theory
from tpm_stability.common.errors import convert_to_user_error
from tpm_stability.common.settings import DescribedValue, SettingDifference
from tpm_stability.stability.theory_runner import TheoryRunner
from tpm_stability.stability.verdicts import Verdict, count_reversed_verdicts
from tpm_stability.stability.veto.compatibility import (
    Binding,
    adds_tachyon_condition,
    get_chain_names,
)
from tpm_stability.stability.veto.network import Veto


class ChainTheory:
    """A second instance of a chain's theories, which is built on first use.

    It computes no spectra, and leaves the state of the chain's own instance unchanged.

    Parameters
    ----------
    model : cobaya.model.Model
        The chain's model.
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def _runner(self) -> TheoryRunner:
        return TheoryRunner({"theory": {}, "packages_path": None} | self.model.info())

    @cached_property
    def _ref_centre(self) -> dict[str, float]:
        model = self.model
        distributions = zip(model.prior.ref_pdf, model.prior.pdf, strict=True)
        centres = (get_centre_and_width(ref, prior)[0] for ref, prior in distributions)
        return dict(zip(model.parameterization.sampled_params(), centres, strict=True))

    def compute_verdict(self, point: Mapping[str, float]) -> int:
        """Run the theory's stability check at one point.

        Parameters
        ----------
        point : Mapping[str, float]
            Parameter values under the chain's names. A sampled parameter that is omitted takes the
            centre of its ``ref``.

        Returns
        -------
        int
            A value of `Verdict`.

        Raises
        ------
        UserError
            If the second instance cannot be initialized.
        """
        parameters = {**self._ref_centre, **point}
        with convert_to_user_error("The theory could not be initialized to check the network"):
            names = self._runner.get_input_names()
            inputs = {name: compute_input(self.model, name, parameters) for name in names}
            return self._runner(inputs).verdict


def find_theory_changes(
    veto: Veto, theory: ChainTheory, binding: Binding
) -> list[SettingDifference]:
    """Evaluate the model's stored points again if the theory may differ from the map's.

    An equal source hash rules that out only for Cobaya's theories and the built-in one. A user's
    class can also depend on data files, module variables and objects, which no hash covers.

    Parameters
    ----------
    veto : Veto
        Provides the points, their verdicts and the map's source hash.
    theory : ChainTheory
        The chain's theory.
    binding : Binding
        Provides the chain's names for the axes, and its source hash.

    Returns
    -------
    list of SettingDifference
        One entry if the theory reverses a verdict or fails at every point, and else none.
    """
    stored_hash, current_hash = veto.theory.get("source_hash"), binding.signature["source_hash"]
    point_count = len(veto.check_verdicts)
    has_user_theory = any(map(is_user_theory, theory.model.theory.values()))
    if not point_count or (stored_hash == current_hash and not has_user_theory):
        return []
    names = get_chain_names(theory.model)
    pinned = {names[name]: value for name, value in veto.pinned.items() if name in names}
    points = (pinned | dict(zip(binding.ranges, row, strict=True)) for row in veto.check_points)
    verdicts = np.array([theory.compute_verdict(point) for point in points], np.int8)
    is_stricter = adds_tachyon_condition(veto, binding.signature)
    rows = (veto.check_verdicts == Verdict.UNSTABLE) | (not is_stricter)
    if reversed_count := count_reversed_verdicts(veto.check_verdicts[rows], verdicts[rows]):
        effect = f"reverses {reversed_count} of {point_count} stored verdicts"
    elif np.all(verdicts == Verdict.FAILED):
        effect = f"fails at all {point_count} stored points"
    else:
        return []
    if stored_hash == current_hash:
        stored = DescribedValue(veto.check_verdicts, "recorded")
        current = DescribedValue(verdicts, f"different (with the same source code, it {effect})")
        return [SettingDifference("the theory's result", stored, current)]
    stored = DescribedValue(stored_hash, f"{stored_hash!s:.8}" if stored_hash else "not recorded")
    current = DescribedValue(
        current_hash, f"{current_hash:.8} (the code has changed, and it {effect})"
    )
    return [SettingDifference("the theory's source hash", stored, current)]
