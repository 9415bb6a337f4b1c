"""The theory and params blocks of a model that has a chain's theories alone."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.parameterization import expand_info_param
from cobaya.theories.camb import CAMB
from cobaya.tools import get_external_function
from cobaya.typing import partags

from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.solver_settings import TPM_FLAGS, select_tpm_settings
from tpm_stability.common.errors import UserError, convert_to_user_error, format_suggestion
from tpm_stability.common.settings import normalize_value

_TPM_CAMB_OPTIONS = (
    "kinetic_floor",
    "spline_boost",
    "external",
    "python_path",
    "input_params",
    "type",
)
_TPM_CAMB_NAMES = ("tpm_stability.TPMCAMB", "tpm_stability.theories.tpm_camb.TPMCAMB")


def build_theory_block(info: Info, *, needs_spectra: bool = False) -> Info:
    """Prepare a chain's theories to run without its likelihoods.

    Parameters
    ----------
    info : dict
        The chain's input. It is not modified.
    needs_spectra : bool, optional
        If false, `tpm_stability.TPMCAMB` becomes the `tpm_stability.TPM` that gives its verdicts.

    Returns
    -------
    dict
        The options of each theory. A `camb` with ``path: builtin`` becomes `tpm_stability.TPM`.

    Raises
    ------
    UserError
        If a solver's `path` is not a directory, or is ``builtin`` with another model's settings.
    """
    theories = {}
    for name, entry in info["theory"].items():
        options = dict(entry) if isinstance(entry, Mapping) else {}
        if entry is not None and not isinstance(entry, Mapping):
            options["external"] = entry
        options.pop("output_params", None)
        options["stop_at_error"] = True
        class_name, path = options.get("class", name), options.get("path")
        if class_name == "camb":
            # An .updated.yaml lists these, and Cobaya then does not pass EFT parameters to CAMB.
            options.pop("input_params", None)
        if class_name == "camb" and path == "builtin":
            name, options = "tpm_stability.TPM", _convert_to_builtin_options(options)
        elif is_tpm_camb(options.get("external") or class_name) and not needs_spectra:
            options["extra_args"] = select_tpm_settings(options.get("extra_args") or {})
            options = _select_builtin_options(options, name, *_TPM_CAMB_OPTIONS)
            name = "tpm_stability.TPM"
        elif class_name in ("camb", "classy"):
            _require_build_directory(name, path)
            if isinstance(path, os.PathLike):
                options["path"] = os.fspath(path)
        theories[name] = options
    return theories


def is_tpm_camb(theory_class: object) -> bool:
    """Return whether `theory_class` is the class `tpm_stability.TPMCAMB`, or is its name."""
    if isinstance(theory_class, type):
        theory_class = f"{theory_class.__module__}.{theory_class.__name__}"
    return theory_class in _TPM_CAMB_NAMES


def build_params_block(info: Info) -> tuple[Info, set[str]]:
    """Collect a chain's sampled, fixed and computed parameters, without its derived ones.

    Parameters
    ----------
    info : dict
        The chain's input. It is not modified.

    Returns
    -------
    params : dict
        The expanded entry of each parameter, including those in a likelihood's own `params`.
    undefined_names : set of str
        The arguments of their functions that are not among them.

    Raises
    ------
    UserError
        If an entry is not valid.
    """
    entries: Info = {}
    for likelihood in info["likelihood"].values():
        if isinstance(likelihood, Mapping) and isinstance(likelihood.get("params"), Mapping):
            entries |= likelihood["params"]
    params = {}
    argument_names: set[str] = set()
    for name, entry in (entries | info["params"]).items():
        with convert_to_user_error(f"The parameter '{name}' is not valid"):
            entry = expand_info_param(entry)
            if unknown_keys := set(entry) - set(partags):
                raise ValueError(f"Cobaya does not know the key '{min(unknown_keys)}'.")
            value = entry.get("value")
            if isinstance(value, str) or callable(value):
                entry["derived"] = False
                argument_names.update(inspect.getfullargspec(get_external_function(value)).args)
        if "prior" in entry or value is not None:
            params[name] = entry
    return params, argument_names - set(params)


def _require_build_directory(theory_name: str, path: Any) -> None:
    if path and str(path).lower() != "global" and not Path(str(path)).is_dir():
        hint = ", or 'builtin' for the built-in TPM solver" if theory_name == "camb" else ""
        raise UserError(
            f"The path of {theory_name}, '{path}', is not a directory (the working directory is "
            f"{Path.cwd()}). Give the directory of your compiled build{hint}."
        )


def _convert_to_builtin_options(camb_options: Info) -> Info:
    settings = normalize_value(camb_options.get("extra_args") or {})
    if any(settings.get(flag) != value for flag, value in TPM_FLAGS.items()):
        raise UserError(
            "'path: builtin' solves TPM alone, so extra_args must contain EFTflag: 3 and "
            "DesignerEFTmodel: 3. For another model, give the directory of an EFTCAMB build."
        )
    return _select_builtin_options(camb_options, "camb")


def _select_builtin_options(camb_options: Info, theory_name: str, *added_keys: str) -> Info:
    """Return the options that the built-in solver takes, and reject any that `camb` does not."""
    known_keys = [*CAMB.get_defaults(), "requires", *added_keys]
    for key in camb_options.keys() - {*known_keys, "provides", "class", "params"}:
        hint = format_suggestion(key, known_keys)
        raise UserError(f"{theory_name} has no option '{key}'.{hint} Correct or remove it.")
    supported_keys = ("extra_args", "requires", "params", "stop_at_error")
    return {key: camb_options[key] for key in supported_keys if camb_options.get(key)}
