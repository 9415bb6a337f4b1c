"""The arguments and the results of a theory's getters, in a form that can be stored."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tpm_stability.common.types import Array
from tpm_stability.storage.safe_load import FileFormatError

# A result without its numbers, as JSON: [kind, content].
type Template = list[Any]


class UnsupportedValueError(Exception):
    """A result contains an object that is not plain data. The message is the name of its class."""


def compute_call_key(requirement: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> str:
    """Identify one call of a getter. The keys are part of the package format.

    Parameters
    ----------
    requirement : str
        Cobaya's name of the quantity.
    arguments : sequence
        The positional arguments.
    options : Mapping[str, object]
        The keyword arguments.

    Returns
    -------
    str
        `requirement`, a space, and a hash of the arguments if there are any.
    """
    if not (arguments or options):
        return f"{requirement} "
    digest = hashlib.blake2b(b";".join(_encode_argument([arguments, options])), digest_size=8)
    return f"{requirement} {digest.hexdigest()}"


def _encode_argument(value: Any) -> Iterator[bytes]:
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=repr)  # the order of strings differs between processes
    if isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _encode_argument(item)
    elif isinstance(value, Real | np.ndarray) and np.asarray(value).dtype.kind in "biuf":
        yield repr((array := np.asarray(value, "<f8")).shape).encode() + array.tobytes()
    else:
        yield repr(value).encode()


def split_result(result: Any, leaves: list[Array]) -> Template:
    """Separate a getter's result into its structure and its numbers.

    Parameters
    ----------
    result : object
        Numbers, arrays, strings and None, nested in dicts, lists and tuples.
    leaves : list of numpy.ndarray
        Receives a float64 copy of each number and array.

    Returns
    -------
    Template
        The structure, for `join_result`.

    Raises
    ------
    UnsupportedValueError
        If `result` contains any other object.
    """
    if result is None or isinstance(result, str):
        return ["constant", None if result is None else str.__str__(result)]
    if isinstance(result, dict):
        keys = [_split_key(key) for key in result]
        return ["dict", [keys, [split_result(item, leaves) for item in result.values()]]]
    if type(result) is list and result and all(isinstance(item, float) for item in result):
        leaves.append(np.array(result))
        return ["float list", None]
    if type(result) in (list, tuple):
        return [type(result).__name__, [split_result(item, leaves) for item in result]]
    if isinstance(result, Real | np.bool_) or type(result) is np.ndarray:
        array = np.asarray(result)
        if array.dtype.kind in "biuf":
            leaves.append(array.astype(float))
            return ["array" if isinstance(result, np.ndarray) else "number", array.dtype.kind]
    raise UnsupportedValueError(type(result).__name__)


def _split_key(key: Any) -> Any:
    if isinstance(key, tuple):
        return [_split_key(item) for item in key]
    if not isinstance(key, str | Real):
        raise UnsupportedValueError(f"dict with a key of type {type(key).__name__}")
    return str.__str__(key) if isinstance(key, str) else np.asarray(key).item()


def _join_key(key: Any) -> Any:
    return tuple(map(_join_key, key)) if isinstance(key, list) else key


def join_result(template: Template, leaves: Iterator[Array]) -> Any:
    """Invert `split_result`.

    Parameters
    ----------
    template : Template
        The structure.
    leaves : iterator of numpy.ndarray
        The numbers, which are copied.

    Returns
    -------
    object
        The result.

    Raises
    ------
    FileFormatError
        If `template` is not a result of `split_result`.
    """
    match template:
        case ["constant", value]:
            return value
        case ["dict", [list(keys), list(items)]] if len(keys) == len(items):
            values = [join_result(item, leaves) for item in items]
            return dict(zip(map(_join_key, keys), values, strict=True))
        case ["list" | "tuple" as kind, list(items)]:
            values = [join_result(item, leaves) for item in items]
            return values if kind == "list" else tuple(values)
        case ["float list", None]:
            return next(leaves).tolist()
        case ["array" | "number" as kind, "b" | "i" | "u" | "f" as dtype_kind]:
            array = next(leaves).copy()
            if dtype_kind != "f":
                array = np.rint(array).astype(bool if dtype_kind == "b" else int)
            return np.asarray(array) if kind == "array" else array.item()
    raise FileFormatError("the structure of a getter's result is invalid")


def get_leaf_name(call_key: str, index: int) -> str:
    """Return the name of the quantity that is leaf number `index` of the call `call_key`."""
    return f"{call_key}#{index}"
