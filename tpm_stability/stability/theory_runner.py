"""Evaluation of a chain's theories as far as the stability verdict."""

import functools
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from cobaya.theory import Theory

from tpm_stability.cobaya_adapter.camb_background import CambBackground
from tpm_stability.cobaya_adapter.camb_component import get_camb_theory, is_camb_transfers
from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.classy_component import compute_class_background, is_classy
from tpm_stability.cobaya_adapter.internals import get_dependencies
from tpm_stability.cobaya_adapter.model_builder import build_model
from tpm_stability.cobaya_adapter.model_inputs import get_component_inputs
from tpm_stability.cobaya_adapter.return_guard import NumpyFalseError, guard_return_value
from tpm_stability.stability.verdicts import (
    RETURNED_FALSE_REASON,
    Evaluation,
    Verdict,
    classify_exception,
)

# Evaluates one component at its inputs, and returns whether it accepts them.
type _Step = Callable[[dict[str, Any]], bool]

_STABLE = Evaluation(Verdict.STABLE.value)


class TheoryRunner:
    """A function from the inputs of a chain's theories to a verdict.

    Parameters
    ----------
    info : dict
        The chain's input, as `build_model` takes it.

    Attributes
    ----------
    model : cobaya.model.Model
        A new model, which has these theories and none of the chain's likelihoods.
    components : list of cobaya.theory.Theory
        The components that a verdict needs, in the order in which they run.
    """

    def __init__(self, info: Info) -> None:
        self.model, self.components = build_model(info)
        self._steps = [(c, step) for c in self.components if (step := self._create_step(c))]
        dependencies = self.model.parameterization.input_dependencies
        self._computed_names = [name for name in self.get_input_names() if name in dependencies]
        for component in self.components:
            guard_return_value(component)

    def get_input_names(self) -> list[str]:
        """Return the names of the parameters that the components read."""
        names = (name for c in self.components for name in get_component_inputs(self.model, c))
        return list(dict.fromkeys(names))

    def __call__(self, values: Mapping[str, Any]) -> Evaluation:
        """Evaluate the theories at one point.

        Parameters
        ----------
        values : Mapping[str, object]
            A value for each of `get_input_names`.

        Returns
        -------
        Evaluation
            The verdict and its reason. A theory's exception is converted to a verdict.

        Raises
        ------
        NumpyFalseError
            If a theory returns `np.False_`.
        """
        for name in self._computed_names:
            if name in values and not _is_finite(values[name]):
                return Evaluation(Verdict.FAILED.value, f"the input {name} is not finite")
        provider = self.model.provider
        provider.set_current_input_params(values)
        try:
            for component, step in self._steps:
                inputs = {name: values[name] for name in component.input_params}
                for name in component.input_params_extra:
                    inputs[name] = provider.get_param(name)
                if not step(inputs):
                    reason = getattr(component, "instability", "") or RETURNED_FALSE_REASON
                    return Evaluation(Verdict.UNSTABLE.value, str(reason))
        except NumpyFalseError:
            raise
        except Exception as error:  # a user's theory can raise any type
            return classify_exception(error)
        return _STABLE

    def _create_step(self, component: Theory) -> _Step | None:
        """Return the cheapest call that gives the component's verdict, or None if it has none."""
        theory = get_camb_theory(component) or component
        has_dependents = any(theory in get_dependencies(self.model, c) for c in self.components)
        if is_camb_transfers(component):
            return _create_camb_step(component, has_dependents)
        if not has_dependents and get_camb_theory(component):
            return None
        if not has_dependents and is_classy(component):
            return functools.partial(compute_class_background, component)
        return functools.partial(_compute_component, component)


def _is_finite(value: Any) -> bool:
    """Check a number, or each number in a sequence. Other types of input count as finite."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, Real) or math.isfinite(value)


def _compute_component(component: Theory, inputs: dict[str, Any]) -> bool:
    return bool(component.check_cache_and_compute(inputs, want_derived=True, cached=False))


def _create_camb_step(transfers: Theory, has_dependents: bool) -> _Step:
    theory = get_camb_theory(transfers)
    if hasattr(theory, "verdict_solver"):
        # A subclass of TPMCAMB. Its `set` applies the conditions, and computes no perturbations.
        return lambda inputs: (
            bool(theory.set(inputs, {"params": inputs}))
            and (not has_dependents or _compute_component(transfers, inputs))
        )
    background = CambBackground(theory.camb, theory.extra_args)

    def compute_background(inputs: dict[str, Any]) -> bool:
        background({theory.translate_param(name): value for name, value in inputs.items()})
        return not has_dependents or _compute_component(transfers, inputs)

    return compute_background
