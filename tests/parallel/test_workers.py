"""Pools on real processes, with injected faults."""

import importlib
import logging
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import psutil
import pytest
from helpers import MPIRUN, ROOT, TESTS, needs_mpi, run_subprocess, wait_until
from pool_tasks import ScaleTask

from tpm_stability import UserError, Workers
from tpm_stability.parallel.process import RemoteError
from tpm_stability.parallel.task import TaskStatus

POINTS = np.array([[1.0], [2.0], [3.0], [-1.0], [4.0], [5.0]])
SCRIPT_ENVIRONMENT = {"PYTHONPATH": f"{ROOT}{os.pathsep}{TESTS}"}
SCRIPT_HEADER = """
from functools import partial
import numpy as np
from pool_tasks import ScaleTask
from tpm_stability import Workers
"""


def evaluate_task(workers, points=POINTS, **options):
    with workers.open_pool(partial(ScaleTask, **options)) as pool:
        return pool.evaluate_points(points)


def get_values(results):
    return [result.payload and result.payload.value for result in results]


def get_process_ids(results):
    return {result.payload.process_id for result in results}


def is_running(process_id):
    try:
        return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("options", [{"serial": True}, {"count": 2}])
def test_open_pool_runs_its_own_task(options):
    with Workers(**options) as workers, workers.open_pool(partial(ScaleTask, 2)) as doubling:
        assert get_values(evaluate_task(workers, POINTS[:2], factor=3)) == [3, 6]
        assert get_values(evaluate_task(workers, POINTS[:2], factor=5)) == [5, 10]
        assert get_values(doubling.evaluate_points(POINTS[:2])) == [2, 4]
        assert doubling.metadata["factor"] == 2


def test_workers_start_a_second_process_only_for_a_long_job():
    workers = Workers(2)
    assert len(get_process_ids(evaluate_task(workers))) == 1
    assert len(get_process_ids(evaluate_task(workers, np.ones((30, 1)), seconds=0.05))) == 2


def test_workers_leave_no_process_or_file_or_variable(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    process, environment = psutil.Process(), dict(os.environ)
    before = process.num_fds(), process.children(), threading.active_count()
    with Workers(2):
        assert len(process.children()) == len(before[1]) + 1
    evaluate_task(Workers(2), fault="segfault")
    assert (process.num_fds(), process.children(), threading.active_count()) == before
    assert os.environ == environment


def test_open_pool_uses_the_current_directory_and_import_path(tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text("FACTOR = 7")
    with Workers(1) as workers:
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("LATE_VARIABLE", "set")

        def build_task():
            factor = importlib.import_module("late_module").FACTOR
            return ScaleTask((os.getcwd(), factor, os.environ["LATE_VARIABLE"]))

        with workers.open_pool(build_task) as pool:
            assert pool.metadata["factor"] == (str(tmp_path), 7, "set")


def test_worker_process_has_one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    with Workers(1).open_pool(lambda: ScaleTask(os.environ["OMP_NUM_THREADS"])) as pool:
        assert pool.metadata["factor"] == "1"


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        ("segfault", TaskStatus.CRASHED, "the worker died: Segmentation fault"),
        ("stop", TaskStatus.CRASHED, "status 3. Last output: STOP in the solver"),
        ("kill", TaskStatus.CRASHED, "the worker died: Killed"),
        ("hang", TaskStatus.TIMED_OUT, "timed out after 1 s"),
    ],
)
def test_pool_attributes_a_fault_to_its_point_alone(fault, status, message):
    points = np.arange(40.0)[:, None]
    points[7] = -1  # inside a chunk, once chunks have grown
    results = evaluate_task(Workers(1, timeout=1), points, fault=fault)
    assert get_values(results) == [None if x < 0 else 2 * x for x in points[:, 0]]
    assert results[7].status == status
    assert message in results[7].message


def test_pool_repeats_a_point_after_an_external_kill(tmp_path):
    results = evaluate_task(Workers(1), fault="single_kill", marker_path=tmp_path / "killed")
    assert (tmp_path / "killed").exists()
    assert get_values(results) == (2 * POINTS[:, 0]).tolist()


def test_pool_replaces_a_leaking_worker():
    results = evaluate_task(Workers(1), fault="leak", seconds=0.1)
    assert get_values(results) == (2 * POINTS[:, 0]).tolist()
    assert len(get_process_ids(results)) == 2


def test_pool_checks_the_metadata_of_a_restarted_worker():
    def require_same_process(first, later):
        if first != later:
            raise UserError("The build changed.")

    with Workers(1).open_pool(partial(ScaleTask, fault="stop"), require_same_process) as pool:
        assert get_values(pool.evaluate_points(POINTS[:3])) == [2, 4, 6]
        with pytest.raises(UserError, match="The build changed"):
            pool.evaluate_points(POINTS)


def test_pool_raises_a_user_error_with_its_remote_cause():
    with pytest.raises(UserError, match="Set another factor") as raised:
        evaluate_task(Workers(1), fault="user_error")
    assert "ValueError: the original cause" in str(raised.value.__cause__)


def test_pool_raises_a_bug_instead_of_recording_a_crash():
    with pytest.raises(RemoteError, match=r"(?s)inject_bug.*AttributeError"):
        evaluate_task(Workers(1), fault="bug")


@pytest.mark.parametrize(("level", "expected_count"), [(logging.DEBUG, 1), (logging.INFO, 0)])
def test_pool_forwards_each_traceback_once_at_debug_level(caplog, level, expected_count):
    with caplog.at_level(level, "tpm_stability"):
        evaluate_task(Workers(1), -np.ones((5, 1)), fault="handled_error")
    assert caplog.text.count("ArithmeticError: no convergence") == expected_count


def test_open_pool_reports_a_crash_during_setup():
    with (
        pytest.raises(UserError, match=r"could not be set up.*STOP in the solver"),
        Workers(1).open_pool(lambda: ScaleTask().inject_stop()),
    ):
        pass


def test_open_pool_rejects_a_factory_that_cannot_be_pickled():
    with pytest.raises(UserError, match="serial=True"):
        evaluate_task(Workers(1), factor=threading.Lock())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "number of workers must be an integer from 1"),
        ({"count": "4"}, "not '4'"),
        ({"timeout": -1}, "timeout must be a number"),
        ({"serial": True, "mpi": True}, "exclude each other"),
    ],
)
def test_workers_reject_invalid_arguments(options, message):
    with pytest.raises(UserError, match=message):
        Workers(**options)


def test_workers_do_not_run_an_unguarded_script_again(tmp_path):
    (tmp_path / "script.py").write_text(f"""{SCRIPT_HEADER}
open("runs", "a").write("x")
class LocalTask(ScaleTask):
    pass
with Workers(1).open_pool(partial(LocalTask, 7)) as pool:
    print(pool.evaluate_points(np.ones((1, 1)))[0].payload.value)
""")
    command = [sys.executable, "script.py"]
    result = run_subprocess(command, tmp_path, env=os.environ | SCRIPT_ENVIRONMENT)
    assert (result.output, (tmp_path / "runs").read_text()) == ("7.0\n", "x")


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_workers_and_their_children_end_with_the_main_process(tmp_path, stop_signal):
    marker_path = tmp_path / "hung"
    code = f"""{SCRIPT_HEADER}
with Workers(1).open_pool(partial(ScaleTask, fault="hang", marker_path="hung")) as pool:
    pool.evaluate_points(-np.ones((1, 1)))
"""
    process = subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | SCRIPT_ENVIRONMENT
    )
    wait_until(lambda: marker_path.exists() and marker_path.read_text().endswith("\n"))
    process_ids = list(map(int, marker_path.read_text().split()))
    assert all(map(is_running, process_ids))
    process.send_signal(stop_signal)
    process.wait(60)
    wait_until(lambda: not any(map(is_running, process_ids)), 20)


@needs_mpi
def test_mpi_workers_run_successive_tasks_and_survive_a_crash(tmp_path):
    code = f"""{SCRIPT_HEADER}
with Workers(mpi=True) as workers:
    from mpi4py import MPI
    print(workers.run_on_all_ranks(lambda: MPI.COMM_WORLD.scan(MPI.COMM_WORLD.rank)))
    for factor in (2, 3):
        with workers.open_pool(partial(ScaleTask, factor, fault="segfault")) as pool:
            results = pool.evaluate_points(np.array([[1.0], [-1.0], [2.0]]))
        print(pool.size, [result.payload and result.payload.value for result in results])
    class Unloadable:
        def __reduce__(self):
            return eval, ("1 / (__import__('mpi4py').MPI.COMM_WORLD.rank - 2)",)
    try:
        workers.run_on_all_ranks(partial(print, Unloadable()))
    except Exception as error:
        print(str(error).partition(":")[0])
try:
    Workers(mpi=True).__enter__()
except Exception as error:
    print(str(error).partition(".")[0])
"""
    command = [*MPIRUN, "--timeout", "120", "-n", "3", sys.executable, "-c", code]
    result = run_subprocess(command, tmp_path, env=os.environ | SCRIPT_ENVIRONMENT)
    assert result.returncode == 0, result.output
    assert result.stdout.splitlines() == [
        "[0, 1, 3]",
        "2 [2.0, None, 4.0]",
        "2 [3.0, None, 6.0]",
        "MPI rank 2 cannot load the input",
        "The other MPI ranks exited after the previous call",
    ]
