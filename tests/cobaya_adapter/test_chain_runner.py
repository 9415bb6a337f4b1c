import copy
import logging
import os
import signal
import sys

import cobaya
import pytest
from cobaya.yaml import yaml_load
from gaussian_chain import UnitGaussian, make_gaussian_input
from helpers import MPIRUN, ROOT, TESTS, needs_mpi, run_subprocess

from tpm_stability import UserError, Workers
from tpm_stability.cobaya_adapter import mcmc_control
from tpm_stability.cobaya_adapter.chain_files import read_chain
from tpm_stability.cobaya_adapter.chain_runner import SamplerOutcome, run_sampler


def run_locally(info, prefix, *, resume=False):
    return run_sampler(info, prefix, resume=resume, workers=Workers(serial=True))


def count_samples(prefix):
    return len(read_chain(prefix, 0).weights)


def inject_fault(monkeypatch, fault):
    monkeypatch.setattr(UnitGaussian, "_fault", fault)
    monkeypatch.setattr(UnitGaussian, "_fault_call_index", 30)


@pytest.mark.parametrize("sampler", ["mcmc", "minimize", "evaluate"])
def test_run_sampler_writes_the_files_of_cobaya_run(tmp_path, sampler):
    info = make_gaussian_input(sampler, seed=1) | {"stop_at_error": True}
    cobaya.run(info, output=str(tmp_path / "expected" / "chain"))
    info |= {"output": str(tmp_path / "ignored"), "force": True, "resume": True, "test": True}
    original_info = copy.deepcopy(info)
    outcome = run_locally(info, tmp_path / "actual" / "chain")
    assert outcome == SamplerOutcome(False if sampler == "mcmc" else None, None, 1)
    assert info == original_info
    expected, actual = (
        {path.name: path.read_text() for path in (tmp_path / name).iterdir()}
        for name in ("expected", "actual")
    )
    assert f"[{sampler}]" in actual.pop("chain.log")
    for name in expected:
        parse = yaml_load if name.endswith(".yaml") else str
        assert parse(actual.pop(name)) == parse(expected[name])
    assert not actual


def test_run_sampler_reports_convergence_and_restores_logging(tmp_path, monkeypatch, caplog, capfd):
    monkeypatch.setattr(mcmc_control, "PROGRESS_INTERVAL_SECONDS", 0)
    caplog.set_level(logging.INFO, "tpm_stability")
    state = list(logging.root.handlers), logging.root.level, sys.excepthook
    info = make_gaussian_input(max_samples=2000, Rminus1_stop=0.5, Rminus1_cl_stop=2)
    outcome = run_locally(info, tmp_path / "chain")
    assert outcome.converged
    assert 0 < outcome.rminus1 < 0.5
    assert (logging.root.handlers, logging.root.level, sys.excepthook) == state
    assert {record.name for record in caplog.records} == {mcmc_control.__name__}
    assert caplog.messages[0] == "Chain: 0 samples, R-1 not yet known (target 0.5)"
    assert "samples, R-1 = " in caplog.messages[-1]
    assert "[mcmc]" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("fault", "error_type", "message"),
    [("interrupt", KeyboardInterrupt, None), ("error", UserError, r"invalid operand.*chain\.log")],
)
def test_run_sampler_resumes_after_a_fault(tmp_path, monkeypatch, fault, error_type, message):
    info, prefix = make_gaussian_input(max_samples=40), tmp_path / "chain"
    inject_fault(monkeypatch, fault)
    with pytest.raises(error_type, match=message):
        run_locally(info, prefix)
    monkeypatch.undo()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert not list(tmp_path.glob("*lock*"))
    assert 1 < count_samples(prefix) < 30
    samples = (tmp_path / "chain.1.txt").read_text()
    run_locally(info, prefix, resume=True)
    assert (tmp_path / "chain.1.txt").read_text().startswith(samples)
    assert count_samples(prefix) == 40


def test_run_sampler_leaves_an_existing_chain_unchanged(tmp_path):
    info, prefix = make_gaussian_input(), tmp_path / "chain"
    run_locally(info, prefix, resume=True)
    files = {path: path.read_text() for path in tmp_path.iterdir() if path.suffix != ".log"}
    with pytest.raises(UserError, match=r"chain\.1\.txt exists"):
        run_locally(make_gaussian_input("evaluate"), prefix)
    with pytest.raises(UserError, match="Sampler information not compatible"):
        run_locally(make_gaussian_input(temperature=2), prefix, resume=True)
    info["params"]["x"]["prior"] = {"min": -5, "max": 5}
    with pytest.raises(UserError, match="run information not compatible"):
        run_locally(info, prefix, resume=True)
    assert {path: path.read_text() for path in files} == files


def test_run_sampler_restarts_a_resumed_minimizer(tmp_path):
    for _ in range(2):
        run_locally(make_gaussian_input("minimize"), tmp_path / "chain", resume=True)
    assert (tmp_path / "chain.minimum").exists()


@pytest.mark.parametrize("change", [{"sampler": None}, {"sampler": "mcmc"}, {"post": {"a": 1}}])
def test_run_sampler_requires_a_sampler_block(tmp_path, change):
    with pytest.raises(UserError, match="must have a 'sampler' block"):
        run_locally(make_gaussian_input() | change, tmp_path / "chain")


MPI_SCRIPT = """
from functools import partial, partialmethod
from pathlib import Path
import numpy as np
from cobaya import mpi
from gaussian_chain import UnitGaussian, make_gaussian_input
from pool_tasks import ScaleTask
from tpm_stability import UserError, Workers
from tpm_stability.cobaya_adapter.chain_runner import run_sampler

def set_fault(fault):
    UnitGaussian._fault, UnitGaussian._fault_call_index, UnitGaussian._fault_rank = fault, 30, 1
    if fault == "initialize":  # shorten the time for which Cobaya waits before it aborts the job
        mpi.ProcessState.__init__ = partialmethod(mpi.ProcessState.__init__, time_out_seconds=0.1)

def run(name, fault="", resume=False, **options):
    workers.run_on_all_ranks(partial(set_fault, fault))
    info = make_gaussian_input(**options)
    outcome = run_sampler(info, Path(name), resume=resume, workers=workers)
    print(name, outcome.converged, outcome.rminus1 is not None, outcome.chain_count, flush=True)

with Workers(mpi=True) as workers, workers.open_pool(partial(ScaleTask, 2)) as pool:
    run_sampler(make_gaussian_input(), Path("local"), resume=False, workers=Workers(serial=True))
    run("short", max_samples=3)
    run("short", max_samples=3, resume=True)
    try:
        run("failed", "error", max_samples=10**6)
    except UserError as error:
        print(error)
    # The fast rank passes a convergence check and max_samples before the slow one is ready.
    run("uneven", "delay", max_samples=50, learn_every=20, Rminus1_stop=0)
    run("converged", max_samples=10**6, Rminus1_stop=0.5, Rminus1_cl_stop=2)
    print(pool.evaluate_points(np.array([[4.0]]))[0].payload.value, flush=True)
    run("aborted", "initialize")
"""


@needs_mpi
def test_run_sampler_runs_a_chain_on_each_mpi_rank(tmp_path):
    command = [*MPIRUN, "--timeout", "120", "-n", "2", sys.executable, "-c", MPI_SCRIPT]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{TESTS}"}
    result = run_subprocess(command, tmp_path, env=environment)
    assert result.stdout.splitlines() == [
        "short False False 2",
        "short False False 2",
        "The sampler failed: invalid operand. See failed.log.",
        "uneven False True 2",
        "converged True True 2",
        "8.0",
    ], result.output
    for number in (1, 2):
        assert len((tmp_path / f"uneven.{number}.txt").read_text().splitlines()) > 50
    assert result.returncode != 0
    assert result.stderr.count("on MPI rank 1: The sampler failed: no data file") == 1, (
        result.stderr
    )
    assert not (tmp_path / "local.2.txt").exists()
