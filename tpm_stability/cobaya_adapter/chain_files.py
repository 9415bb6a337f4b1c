"""The files of a Cobaya output: their names, their samples, and moving them."""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.conventions import products_path
from cobaya.model import DummyModel
from cobaya.output import OutputReadOnly
from cobaya.tools import load_DataFrame

from tpm_stability.common.errors import UserError, convert_to_user_error
from tpm_stability.common.types import Array
from tpm_stability.storage.atomic_write import convert_write_errors

# Cobaya and GetDist also accept CosmoMC's PREFIX_1.txt as a sample file.
_SAMPLE_SUFFIX = r"([._]\d+)?\.txt"
_OTHER_SUFFIXES = (
    r"(\.minimize)?\.(input|updated)\.(yaml|dill_pickle)",
    r"\.(checkpoint|covmat|progress|logZ|paramnames|ranges|dead\.txt)",
    r"\.(minimum|bestfit)(\.txt)?",
    r"_(polychord_raw|clusters)",
)


@dataclass(frozen=True)
class Chain:
    """The samples of all chains of one Cobaya output.

    Attributes
    ----------
    names : list of str
        The sampled parameters, and then the derived ones, without the ``chi2__`` columns.
    sampled_names : list of str
        The sampled parameters.
    labels : dict[str, str]
        The LaTeX label of each of `names`, without dollar signs.
    values : numpy.ndarray
        Shape (n, len(names)).
    weights : numpy.ndarray
        Shape (n,): the weights at temperature 1, all positive.
    loglikes : numpy.ndarray
        Shape (n,): the stored total log-likelihood.
    """

    names: list[str]
    sampled_names: list[str]
    labels: dict[str, str]
    values: Array
    weights: Array
    loglikes: Array


def get_output_prefix(info: Mapping[str, Any], yaml_path: Path) -> Path:
    """Return the output prefix that ``cobaya-run`` uses for an input file.

    Parameters
    ----------
    info : Mapping
        The content of the file.
    yaml_path : pathlib.Path
        The file.

    Returns
    -------
    pathlib.Path
        The prefix. A relative one starts from the working directory.

    Raises
    ------
    UserError
        If `output` is null, or is a directory with no file name prefix.
    """
    if yaml_path.stem.endswith(".updated"):
        return yaml_path.with_name(yaml_path.stem.removesuffix(".updated"))
    output = info.get("output", yaml_path.stem)
    if not output or not isinstance(output, str | os.PathLike):
        raise UserError(
            f"In {yaml_path}, 'output' is {output!r}, which is not a path prefix for the chain's "
            f"files. Set 'output: chains/{yaml_path.stem}'."
        )
    if os.path.basename(output) in ("", ".", ".."):
        raise UserError(
            f"In {yaml_path}, 'output: {output}' is a directory, with no prefix for the file "
            f"names. Set 'output: {Path(output, yaml_path.stem)}'."
        )
    # In a Cobaya container, relative outputs go to the products directory.
    return Path(products_path, output) if "CONTAINED" in os.environ else Path(output)


def get_log_path(prefix: Path) -> Path:
    """Return the file that receives Cobaya's log for the output `prefix`."""
    return Path(f"{prefix}.log")


def find_chain_files(prefix: Path) -> list[Path]:
    """Find the files and directories that Cobaya's samplers have written at a prefix.

    Parameters
    ----------
    prefix : pathlib.Path
        The output prefix. Its directory need not exist.

    Returns
    -------
    list of pathlib.Path
        The paths, with the sample files last. The log and lock files are not included.
    """
    return _find_by_suffix(prefix, "|".join(_OTHER_SUFFIXES)) + find_sample_files(prefix)


def find_sample_files(prefix: Path) -> list[Path]:
    """Return the sample file of each chain at `prefix`, such as ``PREFIX.1.txt``."""
    return [
        path
        for path in _find_by_suffix(prefix, _SAMPLE_SUFFIX)
        # PREFIX_2.txt belongs to the prefix PREFIX_2, if there is such an output.
        if path.stem == prefix.name or not path.with_suffix(".updated.yaml").exists()
    ]


def move_chain(source_prefix: Path, target_prefix: Path) -> None:
    """Move a chain and its log to another directory. The sample files are moved last.

    Parameters
    ----------
    source_prefix, target_prefix : pathlib.Path
        Prefixes with the same base name, which the chain's files record. If the target already
        has a log, the source's log is appended to it.

    Raises
    ------
    UserError
        If the source has no chain, or the target has one or is not writable.
    ValueError
        If the base names differ.
    """
    if source_prefix.name != target_prefix.name:
        raise ValueError(f"{source_prefix} and {target_prefix} must have the same base name.")
    if not (paths := find_chain_files(source_prefix)):
        raise UserError(f"There is no chain at {source_prefix} to move. Run the sampler again.")
    if existing_paths := find_chain_files(target_prefix):
        raise UserError(
            f"Cannot move the chain {source_prefix} to {target_prefix}, since {existing_paths[-1]} "
            "exists. Move or delete the files of that chain, or choose another 'output'."
        )
    with convert_write_errors(target_prefix):
        target_prefix.parent.mkdir(parents=True, exist_ok=True)
        if (log_path := get_log_path(source_prefix)).exists():
            with log_path.open("rb") as source, get_log_path(target_prefix).open("ab") as target:
                shutil.copyfileobj(source, target)
            log_path.unlink()
        for path in paths:
            path.move_into(target_prefix.parent)


def read_chain(prefix: Path, burn_in_fraction: float = 0.3) -> Chain | None:
    """Read all chains of a Cobaya output, without the incomplete last row of an interrupted one.

    Parameters
    ----------
    prefix : pathlib.Path
        The output prefix.
    burn_in_fraction : float
        The fraction of rows to remove from the start of each chain, at least 0 and below 1. It
        applies only to the sampler `mcmc`.

    Returns
    -------
    Chain or None
        None for the samplers `minimize` and `evaluate`, which do not sample the posterior.

    Raises
    ------
    UserError
        If files are missing or damaged, or `burn_in_fraction` is out of range.
    """
    if not 0 <= burn_in_fraction < 1:
        raise UserError(f"burn_in_fraction must be in [0, 1), not {burn_in_fraction}.")
    paths = find_sample_files(prefix)
    with convert_to_user_error(f"Cannot read {prefix}.updated.yaml, which describes the chain"):
        info = OutputReadOnly(str(prefix)).get_updated_info()
        if info is None:
            if not paths and Path(f"{prefix}.minimize.updated.yaml").exists():
                return None
            raise UserError(
                f"There is no chain at {prefix}: {prefix}.updated.yaml is missing. Check 'output' "
                "and the working directory."
            )
        sampler_name, options = next(iter(info["sampler"].items()))
        temperature = float((options or {}).get("temperature") or 1)
        model = DummyModel(info["params"], info["likelihood"], info.get("prior"))
    if sampler_name == "evaluate":
        return None
    sampled_names = list(model.parameterization.sampled_params())
    derived_names = model.parameterization.derived_params()
    names = sampled_names + [name for name in derived_names if not name.startswith("chi2__")]
    skipped_fraction = burn_in_fraction if sampler_name == "mcmc" else 0
    tables = [_read_table(path, prefix, names, len(sampled_names), temperature) for path in paths]
    tables = [table[round(skipped_fraction * len(table)) :] for table in tables]
    if not any(map(len, tables)):
        raise UserError(f"The chain {prefix} has no samples. Run or resume it.")
    table = np.concatenate(tables)
    weights, log_factors, loglikes = table[:, :3].T
    weights = weights * np.exp(log_factors - log_factors.max())
    rows, labels = weights > 0, model.parameterization.labels()
    return Chain(
        names,
        sampled_names,
        {name: labels[name] or name for name in names},
        table[rows, 3:],
        weights[rows],
        loglikes[rows],
    )


def _find_by_suffix(prefix: Path, suffix_pattern: str) -> list[Path]:
    pattern = re.compile(f"{re.escape(prefix.name)}(?:{suffix_pattern})")
    return sorted(path for path in prefix.parent.glob("*") if pattern.fullmatch(path.name))


def _read_table(
    path: Path, prefix: Path, names: list[str], sampled_count: int, temperature: float
) -> Array:
    """Return the columns weight, ln of the factor to temperature 1, ln L, and then `names`."""
    # Cobaya's SampleCollection infers the temperature from a ratio, which fails where ln P is 0.
    with (
        tempfile.TemporaryDirectory() as directory,
        convert_to_user_error(f"Cannot read the sample file {path}"),
    ):
        # The loader deletes an incomplete last row from the file, so it receives a copy.
        frame = load_DataFrame(str(path.copy_into(directory)), root_file_name=str(prefix))
        columns = frame[["weight", "minuslogpost", "minuslogprior", "chi2", *names]].to_numpy(float)
    weights, stored_logposts, logpriors, loglikes = (columns[:, :4] * [1, -1, -1, -0.5]).T
    logposts = logpriors + loglikes
    tolerance = 1e-5 * (1 + abs(logpriors) + abs(loglikes))
    # Post-processing resets the temperature to 1, and keeps the sampler's options.
    is_tempered = not np.all(abs(stored_logposts - logposts) <= tolerance)
    is_valid = (
        np.isfinite(columns[:, : 4 + sampled_count]).all(axis=1)
        & (weights >= 0)
        & (abs(stored_logposts * (temperature if is_tempered else 1) - logposts) <= tolerance)
    )
    if not is_valid.all():
        raise UserError(
            f"The sample file {path} is damaged: data row {np.argmin(is_valid) + 1} is incomplete "
            "or inconsistent. Delete that row, or run the chain again."
        )
    log_factors = logposts * (1 - 1 / temperature) * is_tempered
    return np.column_stack([weights, log_factors, loglikes, columns[:, 4:]])
