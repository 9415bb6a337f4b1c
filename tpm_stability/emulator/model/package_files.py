"""Reading and writing of a package's two files: a JSON description and the NumPy weights."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tpm_stability import __version__
from tpm_stability.common.errors import UserError
from tpm_stability.common.types import PathLike
from tpm_stability.emulator.model.package import EmulatorPackage, QuantityModel
from tpm_stability.emulator.model.parameter_space import ParameterSpace
from tpm_stability.emulator.model.posterior_encoding import (
    DESCRIPTION_SCHEMA,
    ArrayGroups,
    decode_package,
    encode_package,
)
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.model.quantities import (
    QUANTITY_SCHEMA,
    Quantity,
    Spectrum,
    parse_quantities,
)
from tpm_stability.emulator.model.reference_points import ReferencePoints
from tpm_stability.emulator.model.solver_description import PACKAGE_KEYS, SolverDescription
from tpm_stability.emulator.model.surrogate import Surrogate
from tpm_stability.emulator.model.training_summary import TrainingSummary
from tpm_stability.storage.checksums import compute_file_checksum, compute_json_checksum
from tpm_stability.storage.safe_load import (
    FileFormatError,
    load_json,
    load_npz,
    open_input_file,
    require_format,
)
from tpm_stability.storage.structure import ArrayOf, MappingOf, Nullable, require_structure

FORMAT_VERSION = 4
# Version 3 adds only the packages of `tpm-emulate run`, and version 4 only their features for TPM,
# so older releases can read the others.
_RANGES_FORMAT_VERSION, _POSTERIOR_FORMAT_VERSION = 2, 3
_POSTERIOR_KIND = "posterior"
DESCRIPTION_FILE_NAME, WEIGHTS_FILE_NAME = "emulator.json", "weights.npz"
_ERROR_HINT = "Give the directory that 'tpm-emulate train' or 'tpm-emulate run' wrote."
_SCHEMA = {
    "code": object,
    "space": object,
    "record": object,
    "quantities": MappingOf(QUANTITY_SCHEMA),
}
_CHECKSUM_SCHEMA = {"checksum": str, "weights_checksum": str}
_VERSION_2_SCHEMA = _CHECKSUM_SCHEMA | {"reference_quantities": Nullable([QUANTITY_SCHEMA])}
# From the keys of weights.npz to the fields of `EmulatorPackage` and of `ReferencePoints`.
_POINT_FIELDS = {"holes": "failed_points", "solid": "successful_points"}
_REFERENCE_FIELDS = {
    "computed": "computed_points",
    "accepted": "accepted_points",
    "rejected": "rejected_points",
}
# An acoustic-scale model returns ln(s_max / s) and ln(s_max / s_min).
_ACOUSTIC_SCALE_OUTPUT_COUNT = 2


class _Description(NamedTuple):
    """The validated content of emulator.json."""

    space: ParameterSpace
    solver: SolverDescription
    quantities: dict[str, Quantity]
    training_summary: TrainingSummary
    reference_quantities: list[Quantity]


def write_package(package: EmulatorPackage | PosteriorPackage, directory: Path) -> None:
    """Write a package in the oldest format version that can hold it.

    Parameters
    ----------
    package : EmulatorPackage or PosteriorPackage
        The trained emulator.
    directory : pathlib.Path
        An existing directory. The two files are not written atomically.
    """
    if isinstance(package, PosteriorPackage):
        entries, groups = encode_package(package)
        entries = {"kind": _POSTERIOR_KIND} | entries
        has_transition = bool(package.interface.transition_names)
        version = FORMAT_VERSION if has_transition else _POSTERIOR_FORMAT_VERSION
    else:
        version, entries = _RANGES_FORMAT_VERSION, _describe_package(package)
        groups = _collect_arrays(package)
    arrays: dict[str, Any] = {
        f"{group}:{key}" if group else key: values
        for group, members in groups.items()
        for key, values in members.items()
    }
    with (directory / WEIGHTS_FILE_NAME).open("w+b") as file:
        np.savez(file, **arrays)
        weights_checksum = compute_file_checksum(file)
    description = {
        "format": "tpm_stability.emulator",
        "format_version": version,
        "written_by": f"tpm-stability {__version__}",
        **entries,
        "weights_checksum": weights_checksum,
    }
    description["checksum"] = compute_json_checksum(description)
    text = json.dumps(description, indent=1)
    (directory / DESCRIPTION_FILE_NAME).write_text(text, encoding="utf-8")


def _describe_package(package: EmulatorPackage) -> dict[str, Any]:
    quantities = {name: model.quantity for name, model in package.networks.items()}
    reference = package.reference
    return {
        "code": package.solver.to_dict(PACKAGE_KEYS),
        "space": package.space.to_dict(),
        "quantities": {name: quantity.to_dict() for name, quantity in quantities.items()},
        "units": {name: quantity.spec.units for name, quantity in quantities.items()},
        "record": package.training_summary.to_dict(),
        "reference_quantities": [q.to_dict() for q in reference.quantities] if reference else None,
    }


def _collect_arrays(package: EmulatorPackage) -> ArrayGroups:
    groups = {"": {key: getattr(package, field) for key, field in _POINT_FIELDS.items()}}
    groups |= {name: model.to_arrays() for name, model in package.networks.items()}
    groups |= {axis: model.to_arrays() for axis, model in package.acoustic_scale_models.items()}
    if reference := package.reference:
        groups["reference"] = {
            key: getattr(reference, field) for key, field in _REFERENCE_FIELDS.items()
        }
        groups["reference_values"] = reference.products
    return groups


def read_package(directory: PathLike) -> EmulatorPackage:
    """Read a package that ``tpm-emulate train`` wrote.

    Parameters
    ----------
    directory : str or path
        The directory of the two files.

    Returns
    -------
    EmulatorPackage
        The trained emulator.

    Raises
    ------
    UserError
        As for `read_any_package`, and if ``tpm-emulate run`` wrote the package.
    """
    package = read_any_package(directory)
    if isinstance(package, PosteriorPackage):
        raise UserError(
            f"{directory} was trained by 'tpm-emulate run' for one posterior, and only the Cobaya "
            "theory tpm_stability.emulator.Emulator can use it. Give a package from 'tpm-emulate "
            "train'."
        )
    return package


def read_any_package(directory: PathLike) -> EmulatorPackage | PosteriorPackage:
    """Read and verify a package of any format version.

    Parameters
    ----------
    directory : str or path
        The directory of the two files.

    Returns
    -------
    EmulatorPackage or PosteriorPackage
        The trained emulator.

    Raises
    ------
    UserError
        If a file is missing, damaged, from another package, or from a newer release.
    """
    path = Path(directory).expanduser() / DESCRIPTION_FILE_NAME
    with open_input_file(path, "description of an emulator", _ERROR_HINT) as file:
        content = load_json(file)
        build_package = _parse_description(content, path)
    path = path.with_name(WEIGHTS_FILE_NAME)
    with open_input_file(path, "file of weights", _ERROR_HINT) as file:
        try:
            if content.get("weights_checksum") not in (None, compute_file_checksum(file)):
                raise FileFormatError("its checksum differs")
            file.seek(0)
            return build_package(_group_arrays(load_npz(file)))
        except FileFormatError as error:
            raise UserError(
                f"{path} is damaged, or is not the file of weights that {DESCRIPTION_FILE_NAME} "
                f"describes: {error}. Copy the whole package again, or train it again."
            ) from error


def _parse_description(
    content: Any, path: Path
) -> Callable[[ArrayGroups], EmulatorPackage | PosteriorPackage]:
    """Validate emulator.json, and return the function that combines it with the weights."""
    version = require_format(content, "emulator", FORMAT_VERSION, path)
    is_posterior = content.get("kind") == _POSTERIOR_KIND
    # A damaged version number must not disable the checksums.
    if version > 1 or is_posterior or _VERSION_2_SCHEMA.keys() & content.keys():
        require_structure(content, _CHECKSUM_SCHEMA if is_posterior else _VERSION_2_SCHEMA)
        if content.pop("checksum") != compute_json_checksum(content):
            raise FileFormatError("its checksum does not match its content")
    if is_posterior:
        require_structure(content, DESCRIPTION_SCHEMA)
        return partial(decode_package, content)
    require_structure(content, _SCHEMA)
    description = _Description(
        ParameterSpace.from_dict(content["space"]),
        SolverDescription.from_dict(content["code"], PACKAGE_KEYS),
        parse_quantities(content["quantities"]),
        TrainingSummary.from_dict(content["record"]),
        [Quantity.from_dict(entry) for entry in content.get("reference_quantities") or ()],
    )
    return partial(_build_package, description)


def _group_arrays(arrays: Mapping[str, np.ndarray]) -> ArrayGroups:
    groups: ArrayGroups = {}
    for stored_key, values in arrays.items():
        group, _, key = stored_key.rpartition(":")
        groups.setdefault(group, {})[key] = values
    return groups


def _build_package(description: _Description, groups: ArrayGroups) -> EmulatorPackage:
    """Validate the arrays of weights.npz against `description`, and combine the two."""
    quantities, dimension = description.quantities, len(description.space.ranges)
    points = groups.pop("", {})
    require_structure(points, dict.fromkeys(_POINT_FIELDS, ArrayOf("f", (None, dimension))))
    if len(points["holes"]) and not len(points["solid"]):
        raise FileFormatError("'solid' is empty")
    networks = {
        name: QuantityModel.from_arrays(quantity, groups.pop(name, {}), dimension)
        for name, quantity in quantities.items()
    }
    scale_models = {
        axis: Surrogate.from_arrays(
            groups.pop(axis, {}), axis, dimension, _ACOUSTIC_SCALE_OUTPUT_COUNT
        )
        for axis in sorted({q.mode_axis for q in quantities.values() if isinstance(q, Spectrum)})
    }
    reference = None
    if description.reference_quantities:
        reference = _pop_reference(groups, description.reference_quantities, dimension)
    if groups:
        raise FileFormatError(f"it has unexpected arrays for {', '.join(groups)}")
    return EmulatorPackage(
        description.space,
        description.solver,
        networks,
        scale_models,
        training_summary=description.training_summary,
        reference=reference,
        **{field: points[key] for key, field in _POINT_FIELDS.items()},
    )


def _pop_reference(
    groups: ArrayGroups, quantities: list[Quantity], dimension: int
) -> ReferencePoints:
    """Validate the two groups of reference arrays, and remove them from `groups`."""
    schema = {
        "reference": {key: ArrayOf("f", (key, dimension)) for key in _REFERENCE_FIELDS},
        "reference_values": {
            q.name: ArrayOf("f", ("computed", *q.computed_shape)) for q in quantities
        },
    }
    require_structure(groups, schema)
    points = groups.pop("reference")
    return ReferencePoints(
        quantities,
        products=groups.pop("reference_values"),
        **{field: points[key] for key, field in _REFERENCE_FIELDS.items()},
    )
