"""The task of a worker: the chain's real model, or only its background check, at one point."""

import math
import time
import timeit
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial
from typing import Any

import numpy as np
from cobaya.model import get_model
from cobaya.theory import HelperTheory

from tpm_stability.cobaya_adapter.builtin_solver import BuiltInSolver
from tpm_stability.cobaya_adapter.camb_component import get_camb_theory
from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.classy_component import is_classy
from tpm_stability.cobaya_adapter.internals import get_indirect_inputs
from tpm_stability.cobaya_adapter.model_inputs import get_component_inputs, get_source_parameters
from tpm_stability.cobaya_adapter.return_guard import NumpyFalseError, guard_return_value
from tpm_stability.cobaya_adapter.signature import build_signature
from tpm_stability.cobaya_adapter.solver_settings import TPM_RANGES
from tpm_stability.cobaya_adapter.source_hash import compute_source_hash
from tpm_stability.common.errors import UserError, convert_to_user_error
from tpm_stability.common.logs import preserve_root_logger
from tpm_stability.common.settings import normalize_value
from tpm_stability.emulator.background_check import BackgroundCheck
from tpm_stability.emulator.model.posterior_package import SolverInterface
from tpm_stability.emulator.posterior.solver_reader import SolverReader, select_solvers
from tpm_stability.emulator.posterior.solver_results import TABLE_PREFIX, SolverResult
from tpm_stability.emulator.posterior_predictor import describe_components
from tpm_stability.stability.verdicts import (
    RETURNED_FALSE_REASON,
    Evaluation,
    Verdict,
    classify_exception,
)

_AMPLITUDE_NAMES = {"As": "As", "A_s": "As", "tau": "tau", "tau_reio": "tau"}
_BUG_EXCEPTIONS = (NameError, AttributeError, KeyError, TypeError, ImportError)


class TaskMode(IntEnum):
    """The first coordinate of a task's point. The sampled parameters follow."""

    CHECK = 0
    SOLVE = 1


@dataclass(frozen=True)
class SolverMetadata:
    """What the main process needs to know about the real model.

    Attributes
    ----------
    interface : SolverInterface
        How its solvers are connected to the chain.
    sampled_names : list of str
        The sampled parameters, in the order of a task's point.
    derived_names : list of str
        The derived parameters that the chain needs from the solvers.
    consumers : dict[str, str]
        The names of the components that read each recorded requirement.
    has_check : bool
        Whether the solvers have a background check.
    signature : dict[str, object]
        Their code and settings. Results are interchangeable only if it is equal.
    """

    interface: SolverInterface
    sampled_names: list[str]
    derived_names: list[str]
    consumers: dict[str, str]
    has_check: bool
    signature: dict[str, Any]


class SolverTask:
    """Evaluates a chain's real model.

    Parameters
    ----------
    info : dict
        A result of `build_solver_info`.

    Attributes
    ----------
    metadata : SolverMetadata
        The description of the model.

    Raises
    ------
    UserError
        If the model cannot be set up, or cannot be emulated.
    """

    def __init__(self, info: Info) -> None:
        self._info = info
        with preserve_root_logger(), convert_to_user_error("The model could not be set up"):
            self._model = get_model(info)
            self._solvers = select_solvers(self._model)
            self._reader = SolverReader(self._model, self._solvers)
            self.metadata = self._describe_model()
        for component in self._solvers:
            component.stop_at_error = True
            guard_return_value(component)
        # A cached likelihood would not call the getters that are recorded.
        for component in set(self._model.components) - set(self._solvers):
            component.set_cache_size(0)

    def _describe_model(self) -> SolverMetadata:
        model, solvers, reader = self._model, self._solvers, self._reader
        input_names = list(
            dict.fromkeys(name for entry in solvers for name in get_component_inputs(model, entry))
        )
        sources = set().union(*(get_source_parameters(model, name) for name in input_names))
        sampled_names = list(model.parameterization.sampled_params())
        if not sources:
            raise UserError(
                "No sampled parameter reaches the theory, so a chain calls it only once. Use "
                "cobaya-run."
            )
        solver = reader.boltzmann_solver
        translated_names = {solver.translate_param(n): n for n in input_names} if solver else {}
        parameter_names = [name for name in sampled_names if name in sources]
        transition_names = [name for name in TPM_RANGES if name in parameter_names]
        if not hasattr(solver, "verdict_solver") or transition_names[:3] != list(TPM_RANGES)[:3]:
            transition_names = []
        interface = SolverInterface(
            solver_id=build_signature(model, solvers, {})["name"],
            theory_names=[c.get_name() for c in solvers if not isinstance(c, HelperTheory)],
            parameter_names=parameter_names,
            input_names=input_names,
            amplitude_inputs={
                _AMPLITUDE_NAMES[name]: chain_name
                for name, chain_name in translated_names.items()
                if name in _AMPLITUDE_NAMES
            },
            requirement_names=reader.requirement_names,
            transition_names=transition_names,
        )
        self._theories = {name: self._info["theory"][name] for name in interface.theory_names}
        return SolverMetadata(
            interface,
            sampled_names,
            reader.derived_names,
            {name: reader.name_consumers(name) for name in reader.requirement_names},
            has_check=bool(solver) or any(isinstance(entry, BuiltInSolver) for entry in solvers),
            signature={
                "source_hash": compute_source_hash(solvers),
                "options": describe_components(self._theories),
                "settings": self._read_effective_settings(),
            },
        )

    def _read_effective_settings(self) -> dict[str, Any]:
        """Return the Boltzmann solver's settings, which depend on the likelihoods' requests."""
        if not (solver := self._reader.boltzmann_solver):
            return {}
        settings = solver.extra_args | (solver.extra_attrs if get_camb_theory(solver) else {})
        if is_classy(solver):
            settings["output"] = sorted(settings["output"].split())
        return dict(normalize_value(settings))

    @cached_property
    def _check(self) -> BackgroundCheck:
        return BackgroundCheck(self._model, self._theories, self.metadata.interface.input_names)

    def __call__(self, point: list[float]) -> SolverResult:
        """Evaluate one `point`: a `TaskMode`, and then the sampled parameters."""
        mode, *sampled_values = point
        with convert_to_user_error("The model failed"), np.errstate(all="ignore"):
            values = dict(self._model.parameterization.to_input(np.array(sampled_values)))
            if mode == TaskMode.CHECK:
                check, start_time = self._check, time.perf_counter()
                return SolverResult(*check(values), seconds=time.perf_counter() - start_time)
            return self._evaluate_model(sampled_values, values)

    def _evaluate_model(self, sampled_values: list[float], values: dict[str, Any]) -> SolverResult:
        reader, start_time = self._reader, time.perf_counter()
        evaluation = self._run_solvers(values)
        seconds, input_names = time.perf_counter() - start_time, self.metadata.interface.input_names
        result = SolverResult(*evaluation, seconds, normalize_value(values), input_names)
        if evaluation.verdict != Verdict.STABLE:
            return result
        if reason := reader.read_solvers():
            return result._replace(verdict=Verdict.FAILED.value, message=reason)
        # The solvers' results are cached, and the likelihoods read them as in a plain chain.
        evaluate_likelihoods = partial(self._model.loglikes, sampled_values, as_dict=True)
        with reader.record_calls():
            loglikes, derived = evaluate_likelihoods()
        # The first evaluation after a solver call is slow, since the CPU's caches are cold.
        likelihood_seconds = min(timeit.repeat(evaluate_likelihoods, number=1, repeat=2))
        outputs = {k: v for k, v in reader.arrays.items() if not k.startswith(TABLE_PREFIX)}
        outputs |= {name: np.array(reader.derived[name]) for name in reader.derived_names}
        for name, output in outputs.items():
            if np.isfinite(output).all():
                continue
            if math.isfinite(sum(loglikes.values())):
                raise UserError(
                    f"The theory's {name.split(' ')[0]} is not finite at a point that the "
                    "likelihoods accept, so it cannot be emulated. Correct the theory, or do not "
                    "request it."
                )
            message = f"{name.split(' ')[0]} is not finite"
            return result._replace(verdict=Verdict.FAILED.value, message=message)
        if reader.requirement_names and not math.isfinite(sum(loglikes.values())):
            # A likelihood may have returned before it called its getters, so the record is
            # incomplete. With no finite likelihood, the result is not used for training.
            loglikes = dict.fromkeys(loglikes, -math.inf)
        return result._replace(
            # A store reads only plain data, and a solver can return subclasses of these types.
            arrays={name: np.array(array, float) for name, array in reader.arrays.items()},
            grids=reader.grids,
            solver_derived={name: float(value) for name, value in reader.derived.items()},
            calls=reader.calls,
            loglikes={name: float(value) for name, value in loglikes.items()},
            chain_derived={name: float(value) for name, value in derived.items()},
            likelihood_seconds=likelihood_seconds,
        )

    def _run_solvers(self, values: dict[str, Any]) -> Evaluation:
        model = self._model
        model.provider.set_current_input_params(values)
        try:
            for component in self._solvers:
                inputs = {name: values[name] for name in component.input_params}
                indirect_inputs = [values[name] for name in get_indirect_inputs(model, component)]
                if not component.check_cache_and_compute(inputs, indirect_inputs, True):
                    reason = getattr(component, "instability", "") or RETURNED_FALSE_REASON
                    return Evaluation(Verdict.UNSTABLE.value, str(reason))
        except (NumpyFalseError, *_BUG_EXCEPTIONS):
            raise  # a plain chain would stop too
        except Exception as error:  # a user's theory can raise any type
            return classify_exception(error)
        return Evaluation(Verdict.STABLE.value)
