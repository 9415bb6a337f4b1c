"""The stored form of a getter's arguments and results."""

import json

import numpy as np
import pytest

from tpm_stability.emulator.model.recorded_calls import (
    UnsupportedValueError,
    compute_call_key,
    join_result,
    split_result,
)


@pytest.mark.parametrize(
    "result",
    [
        1.5,
        [1.0, 2.0],
        (np.arange(3), np.array([True, False]), np.array(2.0), np.zeros((0, 2))),
        {"name": "a", (1, ("b", 0.5)): [None, 3, True, {}, []], 2: np.ones((2, 2))},
    ],
)
def test_join_result_inverts_split_result_through_json(result):
    leaves = []
    template = json.loads(json.dumps(split_result(result, leaves)))
    assert repr(join_result(template, iter(leaves))) == repr(result)


def test_join_result_returns_copies():
    leaves = []
    template = split_result(np.ones(2), leaves)
    join_result(template, iter(leaves))[:] = 0
    assert leaves[0].all()


@pytest.mark.parametrize(
    "result", [len, {"a": [np.array([1j])]}, np.ma.array([1.0]), {None: 1.0}, np.array(["a"])]
)
def test_split_result_refuses_objects(result):
    with pytest.raises(UnsupportedValueError):
        split_result(result, [])


def test_call_key_distinguishes_arguments():
    calls = [
        ([], {}),
        ([1], {}),
        ([[1]], {}),
        ([1 + 1e-12], {}),
        (["1"], {}),
        ([], {"z": 1}),
        ([], {"k": 1}),
        ([np.zeros((1, 2))], {}),
        ([np.zeros((2, 1))], {}),
    ]
    assert len({compute_call_key("name", *call) for call in calls}) == len(calls)


def test_call_key_ignores_order_of_options_and_sets():
    # These integers collide in a set's table, so its order depends on that of insertion.
    first, second = {"a": 1, "b": {0, 8}}, {"b": {8, 0}, "a": 1.0}
    assert compute_call_key("name", [], first) == compute_call_key("name", [], second)
