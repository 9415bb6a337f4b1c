"""Seeded mutations of JSON, .npz and binary files."""

import copy
import io

import numpy as np

from tpm_stability import UserError

INVALID_VALUES = (None, "x", -1, 1e300, [], {}, [None, None])
# Any value is valid under these keys, so only the first entry of each is mutated.
FREE_FORM_KEYS = ("fixed", "settings", "extra_args", "units")


def iter_json_mutations(content, rng, is_free_form=False):
    """Yield copies in which one entry, at any depth, is deleted or has a wrong value."""
    keys = list(content) if isinstance(content, dict) else range(len(content))
    for key in keys[:1] if is_free_form else keys:
        without_key = copy.copy(content)
        del without_key[key]
        yield without_key
        values = [
            INVALID_VALUES[index] for index in rng.choice(len(INVALID_VALUES), 2, replace=False)
        ]
        if isinstance(content[key], dict | list):
            values += iter_json_mutations(content[key], rng, key in FREE_FORM_KEYS)
        for value in values:
            mutated = copy.copy(content)
            mutated[key] = value
            yield mutated


def list_invalid_arrays(array):
    return [None, np.full(array.shape, b"x"), np.zeros((*array.shape, 2), array.dtype)]


def iter_archive_mutations(arrays):
    """Yield .npz files in which one array is missing, or has the wrong dtype or shape."""
    for key, array in arrays.items():
        for value in list_invalid_arrays(array):
            mutated = {k: v for k, v in (arrays | {key: value}).items() if v is not None}
            np.savez(file := io.BytesIO(), **mutated)
            yield file.getvalue()


def iter_byte_mutations(content, count):
    """Yield `count` copies with one flipped bit, and `count` truncated copies."""
    rng = np.random.default_rng(0)
    for index in rng.integers(len(content), size=count):
        flipped = bytearray(content)
        flipped[index] ^= 1 << rng.integers(8)
        yield from (bytes(flipped), content[:index])


def count_rejections(path, contents, load):
    """Write each content to `path`, and call `load`. Only `UserError` may be raised."""
    rejection_count = 0
    for content in contents:
        path.write_bytes(content)
        try:
            load()
        except UserError:
            rejection_count += 1
    return rejection_count
