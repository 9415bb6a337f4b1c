"""The parameters and the priors that an emulated theory's class declares as Python functions."""

from collections.abc import Mapping
from typing import Any

from cobaya.input import update_info

from tpm_stability.common.errors import UserError, convert_to_user_error


def contains_function(entry: Any) -> bool:
    """Return whether an `entry` of ``params`` or ``prior`` has a function that is not a string."""
    return any(map(callable, entry.values())) if isinstance(entry, Mapping) else callable(entry)


def find_function_defaults(theories: Mapping[str, Any]) -> dict[str, Any]:
    """Collect the defaults of some theories that a YAML file cannot hold.

    Parameters
    ----------
    theories : Mapping[str, object]
        Entries of a ``theory`` block.

    Returns
    -------
    dict
        The entries of ``params`` and ``prior`` that contain functions. It is empty if a class
        cannot be imported, since the emulator may not need it. Any missing entry is detected when
        the chain is compared with the package.
    """
    try:
        with convert_to_user_error("The solver's class cannot be loaded"):
            info = update_info({"theory": dict(theories)})
    except UserError:
        return {}
    blocks = {
        key: {name: v for name, v in (info.get(key) or {}).items() if contains_function(v)}
        for key in ("params", "prior")
    }
    return {key: block for key, block in blocks.items() if block}
