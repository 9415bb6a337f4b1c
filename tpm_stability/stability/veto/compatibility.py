"""Comparison of a chain with the map that its veto was trained on, and matching of their names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cobaya.model import Model
from cobaya.theory import Theory
from cobaya.tools import str_to_list

from tpm_stability.cobaya_adapter.input_blocks import is_tpm_camb
from tpm_stability.cobaya_adapter.internals import get_component_order
from tpm_stability.cobaya_adapter.model_builder import build_model
from tpm_stability.cobaya_adapter.model_inputs import (
    compute_storable_input,
    get_dependency_closure,
    get_source_parameters,
)
from tpm_stability.cobaya_adapter.signature import Signature, build_signature, get_theory_id
from tpm_stability.cobaya_adapter.signature_diff import compare_signatures
from tpm_stability.cobaya_adapter.solver_settings import TACHYON_SETTING
from tpm_stability.cobaya_adapter.source_hash import compute_source_hash
from tpm_stability.common.errors import UserError, format_suggestion
from tpm_stability.common.settings import DescribedValue, SettingDifference
from tpm_stability.common.types import Interval
from tpm_stability.stability.veto.network import Veto


@dataclass(frozen=True)
class Binding:
    """A veto's region under a chain's parameter names, and how the chain differs from the map.

    Attributes
    ----------
    ranges : dict[str, Interval]
        The mapped range of each axis, in the order of the network's inputs.
    window : dict[str, Interval]
        The range of each other parameter within which the veto is valid.
    differences : list of SettingDifference
        The map's values are `stored`, and the chain's are `current`.
    signature : Signature
        The signature of the chain's theory, with its ``source_hash``.
    components : sequence of cobaya.theory.Theory
        The mapped theories and their dependencies, in the order of evaluation.
    """

    ranges: dict[str, Interval]
    window: dict[str, Interval]
    differences: list[SettingDifference]
    signature: Signature
    components: Sequence[Theory]


def get_chain_names(model: Model) -> dict[str, str]:
    """Map the names and aliases of a chain's input parameters to the chain's own names.

    Parameters
    ----------
    model : cobaya.model.Model
        The chain's model.

    Returns
    -------
    dict[str, str]
        The chain's name for each input parameter and for each of its ``renames``.
    """
    parameterization = model.parameterization
    # Cobaya's post-processing turns derived parameters into constants that are NaN.
    unset = {name for name, value in parameterization.constant_params().items() if np.isnan(value)}
    names = [name for name in parameterization.input_params() if name not in unset]
    params = model.info()["params"]
    aliases = {
        alias: name
        for name in names
        if isinstance(params[name], dict)
        for alias in str_to_list(params[name].get("renames") or [])
    }
    return aliases | {name: name for name in names}


def bind_veto_to_model(veto: Veto, model: Model) -> Binding:
    """Match a veto's parameters to a chain's, and compare the chain's theory with the map's.

    Parameters
    ----------
    veto : Veto
        The trained network.
    model : cobaya.model.Model
        The chain's model.

    Returns
    -------
    Binding
        The caller decides whether its `differences` are an error.

    Raises
    ------
    UserError
        If an axis of `veto` is not an input parameter of `model`.
    """
    chain_names = get_chain_names(model)
    for axis in veto.axes:
        if axis not in chain_names:
            raise UserError(
                f"The network needs '{axis}', which this chain neither samples nor fixes."
                f"{format_suggestion(axis, chain_names)} Its axes are {', '.join(veto.axes)}."
            )
    chain_components = _find_mapped_components(veto, model)
    verdict_model, components = model, chain_components
    if any(is_tpm_camb(type(component)) for component in components):
        # Its verdicts are those of the built-in solver, which a map records in its place.
        verdict_model, _ = build_model({"packages_path": None} | model.info())
        components = _find_mapped_components(veto, verdict_model)
    ranges = {chain_names[axis]: interval for axis, interval in veto.ranges.items()}
    window = _rename_intervals(veto.window, chain_names)
    differences = _compare_theories(veto, verdict_model, components, chain_names)
    differences += _compare_fixed_values(model, window)

    # An ignored parameter that reaches the theory is known to have no effect only where probed.
    inputs = veto.theory.get("inputs", {})
    source_parameters = {name for entry in inputs.values() for name in entry["from"]}
    probed_ranges = {name: veto.ignored[name] for name in veto.ignored if name in source_parameters}
    window |= _rename_intervals(probed_ranges, chain_names)

    signature = build_signature(verdict_model, components, {})
    signature["source_hash"] = compute_source_hash(components)
    ordered = [entry for entry in get_component_order(model) if entry in chain_components]
    return Binding(ranges, window, differences, signature, ordered)


def adds_tachyon_condition(veto: Veto, signature: Signature) -> bool:
    """Return whether a chain's theory has this condition and the map's did not.

    The chain then rejects more points than the map did, so every veto is still correct.
    """
    stored_settings = veto.theory.get("settings", {})
    return TACHYON_SETTING in signature["settings"] and TACHYON_SETTING not in stored_settings


def _rename_intervals(
    intervals: dict[str, Interval], chain_names: dict[str, str]
) -> dict[str, Interval]:
    return {chain_names[name]: intervals[name] for name in intervals if name in chain_names}


def _find_mapped_components(veto: Veto, model: Model) -> list[Theory]:
    """Return the mapped theories, or all theories if none was mapped, with their dependencies."""
    theories = list(model.theory.values())
    mapped_ids = veto.theory.get("versions", ())
    mapped_theories = [
        theory
        for theory in theories
        if get_theory_id(theory) in mapped_ids or is_tpm_camb(type(theory))
    ]
    return get_dependency_closure(model, mapped_theories or theories)


def _compare_theories(
    veto: Veto, model: Model, components: list[Theory], chain_names: dict[str, str]
) -> list[SettingDifference]:
    missing_parameters = [
        SettingDifference(
            name,
            DescribedValue(interval, "a parameter that moves the boundary"),
            DescribedValue(None, "neither sampled nor fixed"),
        )
        for name, interval in veto.window.items()
        if name not in chain_names
    ]
    if not veto.theory:
        return missing_parameters
    samples = {
        chain_names[name]: veto.theory["samples"][name]
        for name in (*veto.axes, *veto.window, *veto.ignored)
        if name in chain_names
    }
    current_signature = build_signature(model, components, samples)
    # Report the root cause alone: another theory explains missing parameters, and those explain
    # differences in the inputs.
    if missing_parameters and veto.theory["name"] == current_signature["name"]:
        return missing_parameters
    if adds_tachyon_condition(veto, current_signature):
        del current_signature["settings"][TACHYON_SETTING]
    return compare_signatures(veto.theory, current_signature, veto.ignored)


def _compare_fixed_values(model: Model, window: dict[str, Interval]) -> list[SettingDifference]:
    """List the parameters that the chain fixes outside their windows."""
    differences = []
    for name, (low, high) in window.items():
        if get_source_parameters(model, name):
            continue
        value = compute_storable_input(model, name, {})
        if not low <= value <= high:
            stored = DescribedValue((low, high), f"limited to the window [{low:g}, {high:g}]")
            current = DescribedValue(value, f"fixed at {value:g}")
            differences.append(SettingDifference(name, stored, current))
    return differences
