"""The verdict of a chain's real theories at a point, without their perturbations."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from cobaya.model import Model

from tpm_stability.cobaya_adapter.chain_input import read_yaml
from tpm_stability.cobaya_adapter.classy_component import remove_unused_class_inputs
from tpm_stability.common.errors import convert_to_user_error
from tpm_stability.stability.theory_runner import TheoryRunner
from tpm_stability.stability.verdicts import Evaluation


class BackgroundCheck:
    """A function from a chain's input parameters to the verdict that a map would record.

    Parameters
    ----------
    model : cobaya.model.Model
        The chain's model, from which the parameters are taken.
    theories : Mapping[str, object]
        The entries of the ``theory`` block to run.
    input_names : iterable of str
        The parameters that they read.

    Raises
    ------
    UserError
        If the theories cannot be set up.
    """

    def __init__(
        self, model: Model, theories: Mapping[str, Any], input_names: Iterable[str]
    ) -> None:
        info, names = model.info(), set(input_names)
        names.update(*(model.parameterization.input_dependencies.get(n, ()) for n in list(names)))
        solver_info = {
            "theory": theories,
            "likelihood": {},
            "params": {name: entry for name, entry in info["params"].items() if name in names},
            "packages_path": info.get("packages_path"),
        }
        with convert_to_user_error("The solver could not be set up for its background check"):
            self._runner = TheoryRunner(read_yaml(solver_info))
        # Each error is reported with its verdict. The registered logger is shared with the chain.
        for component in self._runner.components:
            component.log = logging.Logger(component.log.name, logging.CRITICAL)

    def __call__(self, inputs: Mapping[str, Any]) -> Evaluation:
        """Evaluate the theories, given a value in `inputs` for each parameter that they read."""
        evaluation = self._runner(inputs)
        components = self._runner.components
        if any(remove_unused_class_inputs(entry, evaluation.message) for entry in components):
            return self._runner(inputs)
        return evaluation
