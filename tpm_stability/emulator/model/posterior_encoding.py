"""The stored form of a `PosteriorPackage`: JSON entries and named arrays."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from tpm_stability.emulator.model.kernel_surrogate import KernelSurrogate
from tpm_stability.emulator.model.posterior_package import (
    BoundaryClassifier,
    GroupModel,
    OutputLayout,
    PosteriorPackage,
    SolverInterface,
    Support,
)
from tpm_stability.emulator.model.surrogate import collect_layer_arrays, parse_layers
from tpm_stability.emulator.model.tabulated import TabulatedQuantity
from tpm_stability.storage.safe_load import FileFormatError
from tpm_stability.storage.structure import ArrayOf, MappingOf, Nullable, require_structure

# The array "GROUP:KEY" of weights.npz is groups[GROUP][KEY]. GROUP is "" if there is no colon.
type ArrayGroups = dict[str, dict[str, np.ndarray]]

_CLASSIFIER_NAMES = ("stability", "failure")
_INTERFACE_SCHEMA = {
    "solver_id": str,
    "theory_names": [str],
    "parameter_names": [str],
    "input_names": [str],
    "amplitude_inputs": MappingOf(str),
    "requirement_names": [str],
}
DESCRIPTION_SCHEMA = {
    "interface": _INTERFACE_SCHEMA,
    "groups": [[{"name": str, "shape": [int], "grid": MappingOf([int | float]), "units": str}]],
    "derived_names": [str],
    "calls": MappingOf(list),
    "reference_inputs": [{"parameters": MappingOf(float), "inputs": MappingOf(object)}],
    "settings": MappingOf(object),
    "requests": [str],
    "margin": Nullable(float),
    "validated": bool,
}


def encode_package(package: PosteriorPackage) -> tuple[dict[str, Any], ArrayGroups]:
    """Return the entries of `package` for emulator.json, and its arrays for weights.npz."""
    support = package.support
    description = {
        "interface": asdict(package.interface),
        "groups": [list(map(_encode_quantity, group.quantities)) for group in package.groups],
        "derived_names": list(package.layout.derived_names),
        "calls": package.layout.calls,
        "reference_inputs": package.reference_inputs,
        "settings": package.settings,
        "requests": package.requests,
        "margin": float(support.margin) if math.isfinite(support.margin) else None,
        "validated": package.is_validated,
    }
    arrays: ArrayGroups = {
        f"group_{index}": vars(group.surrogate) | {"logs": group.log_mask, "scales": group.scales}
        for index, group in enumerate(package.groups)
    }
    for name in _CLASSIFIER_NAMES:
        if classifier := getattr(support, name):
            scaler = {"centre": classifier.centre, "whitening": classifier.whitening}
            arrays[name] = scaler | collect_layer_arrays(classifier.layers)
    return description, arrays


def _encode_quantity(quantity: TabulatedQuantity) -> dict[str, Any]:
    return {
        "name": quantity.name,
        "shape": list(quantity.shape),
        "grid": {axis: values.tolist() for axis, values in quantity.grid.items()},
        "units": quantity.spec.units,
    }


def decode_package(description: Mapping[str, Any], arrays: ArrayGroups) -> PosteriorPackage:
    """Invert `encode_package`.

    Parameters
    ----------
    description : Mapping[str, object]
        The entries, which the caller has checked against `DESCRIPTION_SCHEMA`.
    arrays : dict
        The arrays, by group and key.

    Returns
    -------
    PosteriorPackage
        The emulator.

    Raises
    ------
    FileFormatError
        If an array is missing or does not match the description.
    """
    interface = _decode_interface(description["interface"])
    dimension = len(interface.parameter_names)
    groups = [
        _decode_group(entries, f"group_{index}", arrays, interface.feature_count)
        for index, entries in enumerate(description["groups"])
    ]
    quantities = {quantity.name: quantity for group in groups for quantity in group.quantities}
    stability, failure = (
        _decode_classifier(name, arrays[name], dimension) if name in arrays else None
        for name in _CLASSIFIER_NAMES
    )
    margin = description["margin"]
    return PosteriorPackage(
        interface,
        OutputLayout(quantities, tuple(description["derived_names"]), description["calls"]),
        groups,
        description["reference_inputs"],
        description["settings"],
        description["requests"],
        Support(stability, math.inf if margin is None else margin, failure),
        description["validated"],
    )


def _decode_interface(entries: Mapping[str, Any]) -> SolverInterface:
    names = entries.get("transition_names", [])  # not in format version 3
    require_structure({"transition_names": names}, {"transition_names": [str]})
    if len(names) not in (0, 3, 4) or not set(names) <= set(entries["parameter_names"]):
        raise FileFormatError("'transition_names' must be empty, or 3 or 4 of 'parameter_names'")
    return SolverInterface(
        **{key: entries[key] for key in _INTERFACE_SCHEMA}, transition_names=names
    )


def _decode_group(
    entries: list[dict[str, Any]], name: str, groups: ArrayGroups, dimension: int
) -> GroupModel:
    quantities = [
        TabulatedQuantity(
            entry["name"],
            tuple(entry["shape"]),
            {axis: np.array(values, float) for axis, values in entry["grid"].items()},
        )
        for entry in entries
    ]
    output_count = sum(math.prod(quantity.shape) for quantity in quantities)
    schema = {
        **dict.fromkeys(("centre", "widths"), ArrayOf("f", (dimension,))),
        "lengths": ArrayOf("f", ("term", dimension)),
        "variances": ArrayOf("f", ("term",)),
        **dict.fromkeys(("mean", "scales"), ArrayOf("f", (output_count,))),
        "training_points": ArrayOf("f", (None, dimension)),
        "coefficients": ArrayOf("f", (None, "component")),
        "basis": ArrayOf("f", ("component", output_count)),
        "logs": ArrayOf("b", (output_count,)),
    }
    require_structure(groups, {name: schema})
    arrays = groups[name]
    if len(arrays["coefficients"]) != len(arrays["training_points"]) + 1 + dimension:
        raise FileFormatError(f"'{name}.coefficients' has the wrong shape")
    surrogate = KernelSurrogate(*(arrays[entry.name] for entry in fields(KernelSurrogate)))
    return GroupModel(quantities, surrogate, arrays["logs"], arrays["scales"])


def _decode_classifier(
    name: str, arrays: Mapping[str, np.ndarray], dimension: int
) -> BoundaryClassifier:
    schema = {
        "centre": ArrayOf("f", (dimension,)),
        "whitening": ArrayOf("f", (dimension, dimension)),
        "weights_0": ArrayOf("f", (None, None)),
    }
    require_structure({name: arrays}, {name: schema})
    layers = parse_layers(arrays, name, dimension, 1)
    return BoundaryClassifier(arrays["centre"], arrays["whitening"], layers)
