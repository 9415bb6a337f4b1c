"""`tpm-emulate run` on a user's theory."""

import logging
import sys
from pathlib import Path

import numpy as np
import pytest
from chain_commands import read_files, read_report, run_step
from cobaya import get_model
from curve_model import compute_curve, count_calls, make_curve_input
from getdist import loadMCSamples
from helpers import TESTS, VETO, write_yaml

from tpm_stability import UserError, Workers
from tpm_stability.emulator import estimate_run_cost, run_chain
from tpm_stability.emulator.posterior.chain_info import (
    build_emulated_info,
    expand_defaults,
    read_chain_file,
)


def add_likelihood(class_name, **options):
    likelihoods = make_curve_input()["likelihood"]
    return {"likelihood": likelihoods | {f"curve_model.{class_name}": options}}


def test_run_writes_chain_of_real_model_for_getdist(verified_copy):
    samples = loadMCSamples("out/c", no_cache=True)
    end_values = compute_curve(1, samples["amplitude"], samples["slope"])
    np.testing.assert_allclose(samples["end_value"], end_values, rtol=1e-4)
    np.testing.assert_allclose(samples["twice_end_value"], 2 * end_values, rtol=1e-4)
    assert samples.paramNames.parWithName("end_value").label == "y_1"
    with get_model(make_curve_input()) as model:
        for row in range(0, samples.numrows, 50):
            point = {name: samples[name][row] for name in model.parameterization.sampled_params()}
            assert samples.loglikes[row] == pytest.approx(-model.logpost(point), abs=0.02)
            derived = model.logposterior(point, as_dict=True)["derived"]
            assert samples["residual"][row] == pytest.approx(derived["residual"], abs=0.01)


def test_run_reports_each_solver_call(verified_copy):
    report = read_report()
    assert (report["passed"], report["solver_call_count"]) == (True, count_calls())
    assert report["loglike_error_std"] < 0.02
    assert Path("out/c.validation.pdf").read_bytes().startswith(b"%PDF")
    assert not Path("out/c.unverified").exists()


def test_run_prints_no_cobaya_log(verified_copy):
    lines = Path("console.txt").read_text().splitlines()
    assert lines[0] == "Emulating curve_model.Curve as a function of log_amplitude, slope."
    assert not [line for line in lines if line.startswith("[")]
    assert "[mcmc]" in Path("out/c.log").read_text()


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({}, [], "never overwritten"),
        ({"force": True}, [], "never overwritten"),
        ({}, ["--resume", "--tolerance", 0.05], "never overwritten"),
        ({"resume": True, "prior": {}}, [], "with another input: prior.slope_prior"),
        ({"sampler": {"mcmc": {"max_samples": 9000}}}, ["--resume"], "max_samples is 600"),
        ({"theory": make_curve_input(scale=2)["theory"]}, ["--resume"], "scale is not set"),
    ],
)
def test_run_never_overwrites_chain(verified_copy, changes, flags, message):
    files = read_files("out")
    assert message in run_step("run", make_curve_input() | changes, *flags, status=1)
    assert read_files("out") == files


def test_run_resume_accepts_finished_chain(verified_copy):
    files, call_count = read_files("out"), count_calls()
    assert "This run has finished" in run_step("run", make_curve_input(), "--resume")
    assert (read_files("out"), count_calls()) == (files, call_count)


def test_run_resume_refuses_chain_with_failed_report(verified_copy):
    path = Path("out/c.validation.json")
    path.write_text(path.read_text().replace('"passed": true', '"passed": false'))
    assert "never overwritten" in run_step("run", make_curve_input(), "--resume", status=1)


def test_run_minimizes_with_reused_results(verified_copy):
    info = make_curve_input() | add_likelihood("MidpointData", x=[0.5], factor=2)
    info |= {"sampler": {"minimize": {"best_of": 1, "seed": 1}}, "output": "out/best"}
    run_step("run", info)
    assert read_report("out/best")["reused_result_count"] == read_report()["solver_call_count"] - 1
    assert np.genfromtxt("out/best.minimum.txt", names=True)["chi2"] < 0.3
    assert "This run has finished" in run_step("run", info, "--resume")


def test_dry_run_writes_nothing(empty_directory):
    assert "A plain chain: about" in run_step("run", make_curve_input(), "--dry-run")
    assert sorted(path.name for path in empty_directory.iterdir()) == ["calls", "chain.yaml"]
    assert count_calls() == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (add_likelihood("InterpolatorData"), "InterpolatorData reads interpolator, which contains"),
        (add_likelihood("MidpointData", x="slope"), "MidpointData reads curve_at with arguments"),
        (add_likelihood("MidpointData", x="calibration"), "MidpointData reads curve_at with arg"),
        (add_likelihood("Missing"), "Missing"),
        (add_likelihood("MidpointData", y=1), "does not recognize some options: 'y'"),
        ({"likelihood": None}, "has no 'likelihood' block"),
        ({"likelihood": {VETO: None}}, "no likelihood with data"),
        ({"theory": ["camb"]}, "has no 'theory' block"),
        ({"theory": {"tpm_stability.emulator.Emulator": None}}, "already an emulator"),
        ({"theory": {"camb": {"path": "missing"}}}, "is not a directory"),
        ({"params": {"amplitude": 1, "slope": 0.5}}, "No sampled parameter reaches the theory"),
        ({"params": {"amplitude": {"prior": [0, 2]}}}, "slope"),
        ({"params": ["slope"]}, "'params' must be a mapping"),
        ({"prior": "lambda slope: 0"}, "'prior' must be a mapping"),
        ({"sampler": {"evaluate": None}}, "Give one sampler that explores"),
        ({"sampler": {"mcmc": {"max_sample": 1}}}, "max_samples"),
        ({"sampler": {"mcmc": {"seed": -1}}}, "seed, -1, is not valid"),
        ({"output": None}, "Set 'output: chains/chain'"),
        ({"output": "chain.yaml/c"}, "chain.yaml"),
        ({"post": {"suffix": "x"}}, "has a 'post' block"),
    ],
)
def test_run_refuses_invalid_input(empty_directory, changes, message):
    assert message in run_step("run", make_curve_input() | changes, status=1)
    assert count_calls() <= 3


def test_run_refuses_updated_input_with_remedy(verified_copy):
    with pytest.raises(UserError, match="Copy the file to a name without"):
        run_chain("out/c.updated.yaml", workers=Workers(serial=True))


def test_run_refuses_camb_object_by_likelihood_name(empty_directory):
    info = make_curve_input() | {"prior": None, "params": {"H0": {"prior": [60, 80]}}}
    info |= {"theory": {"camb": None}, "likelihood": {"one": {"requires": {"CAMBdata": None}}}}
    assert "The likelihood one requests CAMBdata" in run_step("run", info, status=1)


def test_read_chain_file_omits_veto(empty_directory):
    info = make_curve_input()
    path = write_yaml(Path("c.yaml"), info | {"likelihood": info["likelihood"] | {VETO: None}})
    assert read_chain_file(path) == info


def test_emulated_input_has_same_parameters_and_priors():
    info = make_curve_input()
    info["params"] |= {
        "half": {"prior": [0, 0.5], "drop": True, "renames": "h"},
        "whole": {"value": "lambda half: 2 * half", "drop": True},
        "slope": {"value": "lambda whole: whole", "derived": False, "min": 0.1},
        "rate": {"latex": "r"},
        "floor": {"prior": [0, 1]},
        "calibration": 1.01,
    }
    info["theory"] = {"curve_model.CurveWithPriors": {"python_path": str(TESTS)}}
    expected = expand_defaults(info)
    assert len(expected["prior"]) == 3
    assert expand_defaults(build_emulated_info(info, list(info["theory"]), Path("p"))) == expected


def test_library_functions_preserve_global_state(empty_directory, capsys):
    def get_state():
        loggers = (logging.root, logging.getLogger("tpm_stability"))
        handlers = [(handler, handler.level) for entry in loggers for handler in entry.handlers]
        levels = [logging.root.manager.disable, *(entry.level for entry in loggers)]
        return handlers, levels, sys.excepthook, sys.path[:], np.random.get_state()[1].tolist()

    path, workers = write_yaml(Path("c.yaml"), make_curve_input()), Workers(serial=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logging.root, "handlers", [logging.StreamHandler(sys.stdout)])
        patch.setattr(logging.root, "level", logging.ERROR)
        patch.setattr(sys, "excepthook", sys.__excepthook__)
        state = get_state()
        assert estimate_run_cost(path, workers=workers).call_seconds > 0
        with pytest.raises(UserError, match="exceed the limit of 3"):
            run_chain(path, max_calls=3, workers=workers)
        assert get_state() == state
    assert capsys.readouterr() == ("", "")
