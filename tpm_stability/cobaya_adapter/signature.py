"""A theory's identity, settings and inputs, in a form that can be stored and compared.

An input that a function defines is represented by its values at a few stored points, so two
spellings of the same function have the same signature.
"""

import inspect
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from cobaya.model import Model
from cobaya.theories.camb import CAMB
from cobaya.theories.classy import classy
from cobaya.theory import HelperTheory, Theory

from tpm_stability.cobaya_adapter.builtin_solver import BuiltInSolver, get_builtin_class
from tpm_stability.cobaya_adapter.camb_component import (
    get_camb_theory,
    get_eftcamb_defaults,
    get_eftcamb_model,
)
from tpm_stability.cobaya_adapter.dynamic_code import is_dynamic
from tpm_stability.cobaya_adapter.model_inputs import (
    compute_storable_input,
    get_component_inputs,
    get_source_parameters,
)
from tpm_stability.cobaya_adapter.solver_settings import (
    OPTIONAL_EFTCAMB_SETTINGS,
    RECOMBINATION_SETTINGS,
    can_affect_stability,
)
from tpm_stability.common.settings import normalize_value

# "from" lists the free parameters that an input depends on, and "values" holds the input at each
# sample point. If it depends on parameters that have no samples, "from" lists those and "values"
# is None.
InputRecord = TypedDict("InputRecord", {"from": list[str], "values": list[Any] | None})


class SignatureFields(TypedDict):
    """The keys of a signature, which are part of the map and model formats.

    Attributes
    ----------
    name : str
        The theories and their versions, joined by ``" + "``.
    versions : dict[str, str]
        The version of each theory, by its `get_theory_id`.
    settings : dict[str, object]
        The options and constant inputs that can affect a verdict.
    inputs : dict[str, InputRecord]
        The inputs that vary.
    samples : dict[str, list[float]]
        The value of each free parameter at each sample point.
    """

    name: str
    versions: dict[str, str]
    settings: dict[str, Any]
    inputs: dict[str, InputRecord]
    samples: dict[str, list[float]]


# As stored: the `SignatureFields` and a "source_hash". A file of format 1 may have neither.
type Signature = dict[str, Any]
type Samples = Mapping[str, Sequence[float]]

_NON_PHYSICAL_OPTION_PATTERN = re.compile(
    r"""
      speed | stop_at_error | version | class | external | type | params | (in|out)put_params\w*
    | requires | provides | renames | use_renames | aliases | package_install | ignore_obsolete
    | (python_|packages_)?path | l_?max\w* | feedback\w* | \w*verbos\w* | debug | extra_args
    """,
    re.VERBOSE,
)


def is_boltzmann_solver(component: Theory) -> bool:
    """Return whether `component` takes CAMB's or CLASS's settings, whose meanings are known."""
    return bool(get_camb_theory(component)) or isinstance(component, classy | BuiltInSolver)


def get_theory_id(component: Theory) -> str:
    """Return the name that signatures store for the class of `component`."""
    theory = get_camb_theory(component) or component
    theory_class = type(theory)
    if theory_class is get_builtin_class(theory):
        return str(theory.get_solver_id())
    if theory_class.__module__.startswith("cobaya.theories"):
        return theory_class.__module__.split(".")[2]
    # A worker's copy of a dynamic class does not keep its qualified name.
    name = theory_class.__name__ if is_dynamic(theory_class) else theory_class.__qualname__
    return f"{theory_class.__module__.rpartition('.')[2]}.{name}"


def is_user_theory(component: Theory) -> bool:
    """Return whether the class of `component` is neither one of Cobaya's nor a built-in solver."""
    theory = get_camb_theory(component) or component
    is_builtin = type(theory) is get_builtin_class(theory)
    return not (is_builtin or type(theory).__module__.startswith("cobaya.theories"))


def build_signature(model: Model, components: Sequence[Theory], samples: Samples) -> Signature:
    """Record what determines the verdicts of some theories, apart from their source code.

    Parameters
    ----------
    model : cobaya.model.Model
        The model.
    components : sequence of cobaya.theory.Theory
        The theories, with their helpers and dependencies.
    samples : Mapping[str, sequence of float]
        The same number of values for each parameter that is free to vary.

    Returns
    -------
    Signature
        A dict of built-in types, with the keys of `SignatureFields`.
    """
    theory_block = model.info().get("theory", {})
    input_names = [name for entry in components for name in get_component_inputs(model, entry)]
    settings: dict[str, Any] = {}
    inputs: dict[str, InputRecord] = {}
    for component in components:
        theory = get_camb_theory(component) or component
        constants, varying = _record_inputs(model, component, samples)
        constants = (
            _normalize_option(theory, "extra_args", getattr(theory, "extra_args", None) or {})
            | constants
        )
        if is_boltzmann_solver(theory):
            constants, varying = _select_solver_settings(theory, constants, varying, input_names)
        else:
            constants = {k: v for k, v in constants.items() if _is_physical(k.split(".")[-1])}
        settings |= constants | _record_options(theory, theory_block.get(theory.get_name()) or {})
        inputs |= varying
    theories = [component for component in components if not isinstance(component, HelperTheory)]
    fields = SignatureFields(
        name=" + ".join(sorted(map(_format_title, theories))),
        versions={get_theory_id(theory): _get_version(theory) for theory in theories},
        settings=settings,
        inputs=inputs,
        samples={name: list(values) for name, values in samples.items()},
    )
    return dict(fields)


def _record_inputs(
    model: Model, component: Theory, samples: Samples
) -> tuple[dict[str, Any], dict[str, InputRecord]]:
    """Return the component's constant inputs and its varying ones, under the solver's names."""
    theory = get_camb_theory(component) or component
    points = [dict(zip(samples, row, strict=True)) for row in zip(*samples.values(), strict=True)]
    constants: dict[str, Any] = {}
    varying: dict[str, InputRecord] = {}
    for name in get_component_inputs(model, component):
        key = theory.translate_param(name) if is_boltzmann_solver(theory) else name
        if not (sources := get_source_parameters(model, name, samples)):
            constants[key] = compute_storable_input(model, name, {})
        elif sources <= set(samples):
            values = [compute_storable_input(model, name, point) for point in points]
            varying[key] = {"from": sorted(sources), "values": values}
        else:
            varying[key] = {"from": sorted(sources - set(samples)), "values": None}
    return constants, varying


def _select_solver_settings(
    solver: Theory,
    constants: dict[str, Any],
    varying: dict[str, InputRecord],
    input_names: list[str],
) -> tuple[dict[str, Any], dict[str, InputRecord]]:
    """Drop the settings that cannot affect a verdict, and those at their defaults."""
    defaults = _get_default_settings(solver)
    build_settings = {key: defaults[key] for key in OPTIONAL_EFTCAMB_SETTINGS if key in defaults}
    context = build_settings | dict.fromkeys(input_names) | constants
    if get_builtin_class(solver):  # its acoustic angle needs no recombination history
        constants = {k: v for k, v in constants.items() if k not in RECOMBINATION_SETTINGS}
        varying = {k: v for k, v in varying.items() if k not in RECOMBINATION_SETTINGS}
    return (
        {
            key: value
            for key, value in constants.items()
            if can_affect_stability(key, context)
            and (key not in defaults or value != defaults[key])
        },
        {key: record for key, record in varying.items() if can_affect_stability(key, context)},
    )


def _get_default_settings(solver: Theory) -> dict[str, Any]:
    if builtin_class := get_builtin_class(solver):
        return builtin_class.get_default_settings()
    if not get_camb_theory(solver):
        return {}
    arguments = inspect.signature(solver.camb.CAMBparams.set_cosmology).parameters
    defaults = {name: argument.default for name, argument in arguments.items()}
    return dict(normalize_value(defaults | get_eftcamb_defaults(solver.camb) | {"w": -1, "wa": 0}))


def _record_options(theory: Theory, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the theory's physical options. For a solver, those are what a subclass adds."""
    inherited: Mapping[str, Any] = {}
    if is_boltzmann_solver(theory):
        base_class = get_builtin_class(theory) or (CAMB if isinstance(theory, CAMB) else classy)
        inherited = base_class.get_defaults()
    return {
        f"{type(theory).__name__}.{key}": _normalize_option(theory, key, value)
        for key, value in options.items()
        if key not in inherited and _is_physical(key)
    }


def _normalize_option(theory: Theory, name: str, value: Any) -> Any:
    """Normalize an option, so that a path object equals the same path in a YAML file."""
    default = getattr(type(theory), name, None)
    normalized = normalize_value(_convert_paths(value))
    # A default path is usually relative to the theory's file, so it differs between installations.
    is_default = normalized == normalize_value(_convert_paths(default))
    return normalize_value(value) if is_default else normalized


def _convert_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _convert_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_paths(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_physical(option_name: str) -> bool:
    return not _NON_PHYSICAL_OPTION_PATTERN.fullmatch(option_name)


def _get_version(theory: Theory) -> str:
    return str(theory.get_version() or theory.version or "")


def _format_title(theory: Theory) -> str:
    version, theory_id = _get_version(theory), get_theory_id(theory)
    if get_camb_theory(theory) and (eft_model := get_eftcamb_model(theory)):
        return f"EFTCAMB {version} ({eft_model['name']})"
    is_builtin = type(theory) is get_builtin_class(theory)
    return f"{theory_id} {version}" if version and not is_builtin else theory_id
