"""Which stored solver results a later run takes."""

from pathlib import Path

import numpy as np
import pytest
from curve_model import make_curve_input
from helpers import TESTS

from tpm_stability import Workers
from tpm_stability.emulator.posterior.chain_info import build_solver_info, expand_defaults
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.result_reuse import reuse_results
from tpm_stability.emulator.posterior.result_store import ResultStore
from tpm_stability.emulator.posterior.solver import open_solver
from tpm_stability.emulator.posterior.solver_results import build_layout, convert_result

pytestmark = pytest.mark.usefixtures("empty_directory")


def reuse_and_solve(info, prefix="first", new_count=0):
    """Start a run, and solve `new_count` random points. Return the reused count and the solver."""
    with open_solver(build_solver_info(info), Workers(serial=True)) as solver:
        prior = ChainPrior(expand_defaults(info), solver.metadata.sampled_names)
        solver.store = ResultStore(Path(prefix), solver.metadata.signature)
        reused_count = sum(reuse_results(solver, prior, solver.store).values())
        offsets = np.random.default_rng().uniform(-1, 1, (new_count, len(prior.centre)))
        if new_count:
            solver.solve_points(prior.centre + offsets * prior.widths)
    return reused_count, solver


def count_reused(info, prefix="first", new_count=0):
    return reuse_and_solve(info, prefix, new_count)[0]


def change_input(block, name, entry):
    info = make_curve_input()
    info[block][name] = entry
    return info


NEW_REQUEST_INPUT = change_input("likelihood", "curve_model.MidpointData", None)


@pytest.mark.parametrize(
    ("info", "expected_count"),
    [
        (make_curve_input(), 3),
        (make_curve_input(speed=3), 3),
        (change_input("params", "slope", {"prior": [0.4, 0.6]}), 3),
        (change_input("params", "calibration", 1.0), 3),
        (change_input("params", "floor", 0.11), 0),
        (change_input("params", "amplitude", "lambda log_amplitude: 1 + log_amplitude"), 0),
        (make_curve_input(scale=1.001), 0),
        (NEW_REQUEST_INPUT, 0),
    ],
)
@pytest.mark.parametrize("prefix", ["first", "second"])
def test_reuse_takes_only_results_that_apply(info, expected_count, prefix):
    count_reused(make_curve_input(), new_count=4)
    assert count_reused(info, prefix) == expected_count


@pytest.mark.parametrize("prefix", ["first", "second"])
def test_reuse_never_takes_results_of_changed_data_file(prefix):
    count_reused(make_curve_input(), new_count=8)
    Path("gain").write_text("0.99")  # the new results have the higher likelihoods
    assert count_reused(make_curve_input(), prefix, new_count=2) == 0
    assert count_reused(make_curve_input(), prefix) == 2


def test_reuse_takes_new_results_after_new_request():
    count_reused(make_curve_input(), new_count=4)
    assert count_reused(NEW_REQUEST_INPUT, new_count=2) == 0
    assert count_reused(NEW_REQUEST_INPUT) == 2


def test_reuse_takes_nothing_after_changed_source():
    path = Path("edited_curve.py")
    path.write_text("from curve_model import Curve\nclass EditedCurve(Curve): pass\n")
    theory = {"edited_curve.EditedCurve": {"python_path": str(Path.cwd())}}
    info = make_curve_input() | {"theory": theory}
    count_reused(info, new_count=3)
    assert count_reused(info, "second") == 2
    path.write_text(path.read_text() + "LIMIT = 1\n")
    assert count_reused(info, "third") == 0


def test_reuse_recovers_truncated_store_and_skips_foreign_file():
    count_reused(make_curve_input(), new_count=4)
    path = Path("first.solver")
    path.write_bytes(path.read_bytes()[:-10])
    Path("other.solver").write_text("another program's file")
    assert count_reused(make_curve_input()) == 2


def test_reuse_serves_distances_at_new_redshifts():
    info = {
        "theory": {"camb": None},
        "likelihood": {"one": {"requires": {"Hubble": {"z": [0.1]}}}},
        "params": {"H0": {"prior": [60, 80], "ref": [70, 1]}, "ombh2": 0.022, "omch2": 0.12},
    }
    count_reused(info, new_count=3)
    info["likelihood"] = {
        "mock_distances.MockDistances": {"python_path": str(TESTS.parent / "examples")},
        "one": {"requires": {"rdrag": None}},
    }
    reused_count, solver = reuse_and_solve(info)
    assert reused_count == 2
    layout = build_layout(solver.results[0], solver.metadata.derived_names)
    assert convert_result(solver.results[1], layout)["angular_diameter_distance"].shape == (6,)
