"""The file OUTPUT.emulator.yaml with plain Cobaya, and `tpm-emulate verify`."""

import shutil
from dataclasses import replace
from pathlib import Path

import cobaya
import numpy as np
import pytest
from chain_commands import read_report, run_step
from cobaya.log import LoggedError
from cobaya.yaml import yaml_load_file
from curve_model import count_calls, make_curve_input
from helpers import TESTS

from tpm_stability.common.logs import preserve_root_logger
from tpm_stability.emulator.model.package_files import read_any_package, write_package

EMULATOR = "tpm_stability.emulator.Emulator"
PACKAGE_DIRECTORY = Path("out/c.emulator")


@pytest.fixture
def info(verified_copy):
    info = yaml_load_file("out/c.emulator.yaml")
    info["sampler"]["mcmc"] |= {"max_samples": 200, "seed": 1}
    with preserve_root_logger():
        yield info


def set_entry(info, keys, value):
    *parent_keys, key = keys.split("/")
    for parent_key in parent_keys:
        info = info[parent_key]
    info[key] = value


def corrupt_package():
    """Raise every output by 1%, with valid checksums."""
    package = read_any_package(PACKAGE_DIRECTORY)
    groups = [replace(group, scales=group.scales * 1.01) for group in package.groups]
    write_package(replace(package, groups=groups), PACKAGE_DIRECTORY)


def test_cobaya_runs_resumes_and_minimizes_without_solver(info):
    call_count = count_calls()
    cobaya.run(info)
    info["sampler"]["mcmc"]["max_samples"] = 250
    cobaya.run(info, resume=True)
    assert len(np.loadtxt("out/c_emulated.1.txt")) == 250
    cobaya.run("out/c_emulated.updated.dill_pickle", resume=True)
    _, minimizer = cobaya.run(info | {"sampler": {"minimize": {"seed": 1}}})
    assert minimizer.products()["minimum"]["chi2"] < 0.3
    assert count_calls() == call_count


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ("params/floor", 0.2, "floor is 0.1 in the emulator and 0.2 in this chain"),
        ("params/floor", {"prior": [0, 1]}, "The chain varies 'floor'"),
        ("params/amplitude", "lambda log_amplitude: 1 + log_amplitude", "amplitude is .* in the"),
        ("params/slope/prior", [0, 2], "another posterior: params.slope"),
        ("params/calibration", 1.0, "another posterior: params.calibration"),
        ("params/missing", {"derived": True}, "missing"),
        ("prior", None, "another posterior: prior.slope_prior"),
        ("likelihood/curve_model.CurveData/sigma", 1, "CurveData.sigma is 0.02"),
        ("likelihood/curve_model.InterpolatorData", None, "interpolator"),
        (f"theory/{EMULATOR}/solver/curve_model.Curve/scale", 2, "scale is not set"),
        (f"theory/{EMULATOR}/solver", None, "needs the theory block that it replaces"),
        (f"theory/{EMULATOR}/extra_args", {"lmax": 2}, "Remove extra_args"),
    ],
)
def test_emulator_refuses_other_posterior(info, keys, value, message):
    set_entry(info, keys, value)
    with pytest.raises(LoggedError, match=message):
        cobaya.get_model(info)


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("packages_path", "moved"),
        ("params/floor", {"value": 0.1, "latex": "f"}),
        ("params/slope/ref", 0.4),
        ("params/half_slope", {"derived": "lambda slope: slope / 2"}),
        ("likelihood/curve_model.CurveData/sigma", 0.02),
        ("likelihood/curve_model.CurveData/speed", 5),
        (f"theory/{EMULATOR}/solver/curve_model.Curve/python_path", "."),
    ],
)
def test_emulator_accepts_equivalent_input(info, keys, value):
    set_entry(info, keys, value)
    del info["sampler"], info["output"]
    with cobaya.get_model(info) as model:
        point = {"log_amplitude": 0, "slope": 0.5, "calibration": 1}
        assert model.loglike(point, return_derived=False) == pytest.approx(0, abs=1e-3)


def test_emulator_serves_unvalidated_package_only_on_request(info, caplog):
    package = read_any_package(PACKAGE_DIRECTORY)
    write_package(replace(package, is_validated=False), PACKAGE_DIRECTORY)
    with pytest.raises(LoggedError, match="has not passed validation"):
        cobaya.get_model(info)
    info["theory"][EMULATOR]["accept_errors"] = True
    cobaya.get_model(info)
    assert "Check this chain with 'tpm-emulate verify'" in caplog.text


def test_verify_passes_chain_of_run_and_keeps_its_report(verified_copy):
    first_report, call_count = read_report(), count_calls()
    assert "Verified out/c" in run_step("verify", make_curve_input())
    report = read_report()
    assert (report["passed"], report["solver_call_count"]) == (True, count_calls() - call_count)
    assert report["points"] != first_report["points"]
    assert Path("out/c.validation.old1.json").exists()


def test_verify_fails_chain_of_corrupted_emulator(info):
    corrupt_package()
    assert "have changed. Restore them" in run_step("verify", make_curve_input(), status=1)
    cobaya.run(info)
    assert "failed validation" in run_step("verify", info, status=1)
    report = read_report("out/c_emulated")
    assert (report["passed"], report["loglike_error_std"] > 0.2) == (False, True)


def test_verify_refuses_missing_chain_and_chain_of_real_theory(empty_directory):
    info = make_curve_input() | {"sampler": {"mcmc": {"max_samples": 5}}}
    assert "There is no chain at out/c" in run_step("verify", info, status=1)
    with preserve_root_logger():
        cobaya.run(info)
    assert "was not run on tpm_stability" in run_step("verify", info, status=1)


def test_verify_passes_chain_on_trained_package(empty_directory):
    shutil.copytree(TESTS / "data/format_2/emulator/package", "package")
    likelihood = "lambda _self: -0.5 * (_self.provider.get_Hubble(0.5)[0] - 89.6) ** 2 / 0.1**2"
    info = {
        "theory": {EMULATOR: {"package": "package", "outside": "reject"}},
        "likelihood": {"hubble": {"external": likelihood, "requires": {"Hubble": {"z": [0.5]}}}},
        "params": {
            "H0": {"prior": [67, 69], "proposal": 0.3},
            "omch2": {"prior": [0.118, 0.122], "proposal": 0.001},
            "ombh2": 0.0224,
            "omegam": None,
        },
        "sampler": {"mcmc": {"max_samples": 200, "seed": 1}},
        "output": "out/c",
    }
    with preserve_root_logger():
        cobaya.run(info)
    run_step("verify", info)
    assert read_report()["solver"].startswith("camb")
    assert 0 < read_report()["loglike_error_std"] < 0.1
