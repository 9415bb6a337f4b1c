"""Runs that fail or are interrupted, and their continuation."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from chain_commands import read_report, run_step, skip_report_pdf
from curve_model import count_calls, make_curve_input

from tpm_stability.cobaya_adapter.chain_files import find_chain_files
from tpm_stability.emulator.model.package_files import read_any_package

STAGED_SAMPLES = Path("out/c.unverified/c.1.txt")


@pytest.fixture(scope="module")
def interrupted_run(build_cached_directory):
    """A run that was interrupted during training, resumed, and interrupted during its chain."""

    def build(directory):
        with chdir(directory), skip_report_pdf():
            for stage, flags in (("theory", []), ("chain", ["--resume"])):
                Path(f"interrupt_{stage}").touch()
                output = run_step("run", make_curve_input(), *flags, status=130)
                Path(f"{stage}.txt").write_text(output)

    return build_cached_directory("interrupted_run", build)


@pytest.fixture
def interrupted_copy(interrupted_run, empty_directory):
    shutil.copytree(interrupted_run, empty_directory, dirs_exist_ok=True)


def test_resume_continues_training_and_chain(interrupted_copy):
    assert "Reusing 5 solver results" in Path("chain.txt").read_text()
    assert not find_chain_files(Path("out/c"))
    assert not Path("out/c.validation.json").exists()
    samples, call_count = STAGED_SAMPLES.read_text(), count_calls()
    info = make_curve_input()
    info["sampler"]["mcmc"]["max_samples"] = 550
    run_step("run", info, "--resume")
    assert "This run has finished" in run_step("run", info, "--resume")
    assert Path("out/c.1.txt").read_text().startswith(samples)
    assert count_calls() == call_count + 1
    report = read_report()
    # The interrupted call gave no result.
    assert (report["passed"], report["solver_call_count"]) == (True, count_calls() - 1)
    assert "in 0 of 0 calls" not in report["support"]["method"]


def test_resume_validates_new_derived_parameter(interrupted_copy):
    info, call_count = make_curve_input(), count_calls()
    info["params"]["half_slope"] = {"derived": "lambda slope: slope / 2"}
    assert "is not continued" in run_step("run", info, "--resume")
    assert "half_slope" in Path("out/c.1.txt").read_text()
    assert "half_slope" in read_report()["derived_error_sigma"]
    assert count_calls() > call_count + 20


@pytest.mark.parametrize("cause", ["A data file", "The input"])
def test_resume_discards_chain_of_other_posterior(interrupted_copy, cause):
    info = make_curve_input()
    if cause == "A data file":
        Path("gain").write_text("1.05")
    else:
        info["prior"] = None
    # This limit ends the run before a new validation.
    output = run_step("run", info, "--resume", "--max-calls", count_calls(), status=1)
    assert f"{cause} has changed" in output
    assert not (STAGED_SAMPLES.exists() or read_report()["passed"])


def test_run_keeps_work_at_call_limit(empty_directory):
    output = run_step("run", make_curve_input(), "--max-calls", 5, status=1)
    assert "--resume and a larger --max-calls" in output
    report = read_report()
    assert (report["passed"], report["solver_call_count"], count_calls()) == (False, 5, 5)
    assert not (find_chain_files(Path("out/c")) or Path("out/c.emulator.yaml").exists())
    assert not read_any_package("out/c.emulator").is_validated
    output = run_step("run", make_curve_input(), "--resume", "--max-calls", 6, status=1)
    assert "Reusing 4 solver results" in output
    assert read_report()["solver_call_count"] == count_calls() == 6


def test_run_backs_up_emulator_of_deleted_chain(verified_copy):
    for path in find_chain_files(Path("out/c")):
        path.unlink()
    run_step("run", make_curve_input(scale=2), "--max-calls", 2, status=1)
    assert read_any_package("out/c.old1.emulator").is_validated
    assert not (read_report()["passed"] or Path("out/c.emulator.yaml").exists())
