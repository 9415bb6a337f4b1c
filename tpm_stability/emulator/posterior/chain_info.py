"""A user's Cobaya input, and the same input with the emulator in place of the solver."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.input import update_info

from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.cobaya_adapter.input_blocks import build_theory_block
from tpm_stability.common.errors import UserError, convert_to_user_error
from tpm_stability.emulator.solver_defaults import contains_function

logger = logging.getLogger(__name__)

EMULATOR_NAME = "tpm_stability.emulator.Emulator"
MODEL_KEYS = ("theory", "likelihood", "prior", "params", "packages_path", "auto_params")


def find_components(block: Mapping[str, Any], class_name: str) -> list[str]:
    """Return the keys in a ``theory`` or ``likelihood`` `block` that are our `class_name`."""
    names = []
    for name, entry in block.items():
        full_name = str(entry.get("class") or name) if isinstance(entry, Mapping) else name
        is_ours = full_name.startswith(("tpm_stability.", "NN_fast_prior_TPM."))
        if full_name.rpartition(".")[2] == class_name and is_ours:
            names.append(name)
    return names


def read_chain_file(path: Path) -> Info:
    """Read a Cobaya input file, without its NNFastPrior block.

    Parameters
    ----------
    path : pathlib.Path
        The file.

    Returns
    -------
    dict
        Its content.

    Raises
    ------
    UserError
        If the file cannot be read, or lacks a theory, a likelihood or a sampler.
    """
    info = read_yaml(path)
    if info.get("post"):
        raise UserError(f"{path} has a 'post' block. Give the input of the chain itself.")
    for key in ("theory", "likelihood", "sampler"):
        if not (info.get(key) and isinstance(info[key], Mapping)):
            raise UserError(
                f"{path} has no '{key}' block with a mapping from names to options. Give a file "
                "that cobaya-run could run."
            )
    for key in ("params", "prior"):
        if not isinstance(info.get(key) or {}, Mapping):
            raise UserError(
                f"In {path}, '{key}' must be a mapping from names to their definitions, not a "
                f"{type(info[key]).__name__}."
            )
    for name in find_components(info["likelihood"], "NNFastPrior"):
        logger.info("Omitting %s: the support is taken from the theory itself.", name)
        del info["likelihood"][name]
    if not info["likelihood"]:
        raise UserError(f"{path} has no likelihood with data. Add one.")
    return info


def build_solver_info(info: Info) -> Info:
    """Return the blocks of `info` that define its model, with the theories' errors raised."""
    model_info = {key: info[key] for key in MODEL_KEYS if info.get(key)}
    return read_yaml(model_info | {"theory": _resolve_theories(info)})


def _resolve_theories(info: Info) -> Info:
    """Check the solvers' paths and resolve ``path: builtin``, as a map does."""
    theories = build_theory_block(info, needs_spectra=True)
    for options, entry in zip(theories.values(), info["theory"].values(), strict=True):
        del options["stop_at_error"]
        if isinstance(entry, Mapping):
            options |= {
                key: entry[key] for key in ("stop_at_error", "output_params") if key in entry
            }
    return theories


def expand_defaults(info: Info) -> Info:
    """Return the blocks ``params`` and ``prior`` of `info`, with those that its classes declare."""
    with convert_to_user_error("The input is not valid"):
        full_info = update_info(build_solver_info(info), add_aggr_chi2=False)
    return {key: full_info.get(key) or {} for key in ("params", "prior")}


def build_emulated_info(info: Info, theory_names: list[str], package_directory: Path) -> Info:
    """Replace some theories of an input by the emulator.

    Parameters
    ----------
    info : dict
        The user's input. It is not modified.
    theory_names : list of str
        The theories to replace.
    package_directory : pathlib.Path
        The emulator's package.

    Returns
    -------
    dict
        The input, with the parameters and the priors that its classes declare. Those that are
        Python functions cannot be written to a file, so Cobaya takes them from the classes again.
    """
    theories = _resolve_theories(info)
    solver = {name: theories.pop(name) for name in theory_names}
    emulator = {EMULATOR_NAME: {"package": str(package_directory), "solver": solver}}
    blocks = {"theory": emulator | theories}
    for key, block in expand_defaults(info).items():
        if entries := {name: v for name, v in block.items() if not contains_function(v)}:
            blocks[key] = (info.get(key) or {}) | entries
    return read_yaml(info | blocks)
