"""The solver calls, error, time and memory of `tpm-emulate run`, and two baselines for LCDM.

Each run has its own directory under --output, so that none reuses another's solver results. A run
whose directory exists is reported and not repeated: delete the directory to repeat it.

The inputs are in posterior_inputs/. They need COBAYA_PACKAGES_PATH, and those of EFTCAMB need
EFTCAMB_PATH.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from tpm_stability.common.cli import print_lines
from tpm_stability.common.environment import WORKER_ENVIRONMENT

os.environ.update(WORKER_ENVIRONMENT)

import psutil
import yaml
from cobaya.yaml import yaml_load_file

from benchmarks.common import ROOT
from benchmarks.posterior_comparison import format_comparison, read_chain, read_gpry_samples
from benchmarks.posterior_reweighting import compare_at_chain
from benchmarks.posterior_step import measure_step_time

type Record = dict[str, Any]

DEFAULT_SEED_COUNTS = {
    "lcdm": 3,
    "w0wa": 3,
    "eftcamb_omega": 1,
    "eftcamb_alpha": 1,
    "hi_class": 1,
    "act": 1,
    "curvature": 1,
}
BASELINES = ("plain", "gpry")
INPUT_FILE, LOG_FILE, USAGE_FILE, COST_FILE = "input.yaml", "log.txt", "usage.json", "cost.json"
EMULATE_COMMAND = (sys.executable, "-m", "tpm_stability.emulator.cli", "run", "--workers", "2")
POLL_INTERVAL_SECONDS = 0.2


def build_input(model_name: str, seed: int) -> Record:
    """Return a model's Cobaya input, with absolute paths and the sampler's `seed`."""
    info = yaml_load_file(str(ROOT / "benchmarks" / "posterior_inputs" / f"{model_name}.yaml"))
    info["sampler"]["mcmc"]["seed"] = seed
    (theory,) = info["theory"].values()
    if "python_path" in theory:
        theory["python_path"] = str(ROOT / theory["python_path"])
    if "path" in theory:
        theory["path"] = os.path.abspath(os.environ["EFTCAMB_PATH"])
    return dict(info)


def run_and_measure(command: Sequence[str], info: Record, directory: Path) -> None:
    """Run a command on an input, and write its use of resources to `USAGE_FILE`.

    The process tree is polled, because ``getrusage`` omits workers that the command does not wait
    for, and gives no total of the memory.

    Parameters
    ----------
    command : sequence of str
        The command line, to which the input's file name is appended.
    info : dict
        The Cobaya input.
    directory : pathlib.Path
        The working directory, which must not exist.
    """
    directory.mkdir(parents=True)
    (directory / INPUT_FILE).write_text(yaml.safe_dump(info, sort_keys=False))
    print_lines(f"Running; the log is {directory / LOG_FILE}")
    python_path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    start, peak_bytes, cpu_seconds_by_pid = time.perf_counter(), 0, {}
    with (directory / LOG_FILE).open("w") as log:
        process = psutil.Popen(
            [*command, INPUT_FILE],
            cwd=directory,
            env=os.environ | {"PYTHONPATH": python_path},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    while process.poll() is None:
        resident_bytes = 0
        with suppress(psutil.NoSuchProcess):
            for member in (process, *process.children(recursive=True)):
                cpu_seconds_by_pid[member.pid] = sum(member.cpu_times()[:2])
                resident_bytes += member.memory_info().rss
        peak_bytes = max(peak_bytes, resident_bytes)
        time.sleep(POLL_INTERVAL_SECONDS)
    usage = {
        "exit_status": process.returncode,
        "wall_seconds": time.perf_counter() - start,
        "cpu_seconds": sum(cpu_seconds_by_pid.values()),
        "peak_bytes": peak_bytes,
    }
    (directory / USAGE_FILE).write_text(json.dumps(usage, indent=1))


def read_record(*paths: Path) -> Record | None:
    """Merge the JSON objects in `paths`, or return None if a file is missing."""
    if not all(path.exists() for path in paths):
        return None
    return {key: value for path in paths for key, value in json.loads(path.read_text()).items()}


def report_model(model_name: str, directories: Sequence[Path]) -> dict[Path, Record]:
    """Print a line for each run of a model, and one of their medians.

    Parameters
    ----------
    model_name : str
        A key of `DEFAULT_SEED_COUNTS`.
    directories : sequence of pathlib.Path
        The runs.

    Returns
    -------
    dict[pathlib.Path, dict]
        The validation report and the resource usage of each run that passed, by directory.
    """

    def print_run(label: str, run: Record, outcome: str) -> None:
        error = "none" if run["loglike_error_std"] is None else f"{run['loglike_error_std']:.3f}"
        print_lines(
            f"{label:22} {run['solver_call_count']:6g} {error:>7} {run['wall_seconds']:9.0f} "
            f"{run['cpu_seconds']:8.0f} {run['peak_bytes'] / 1e6:9.0f}  {outcome}"
        )

    passed_runs = {}
    for directory in directories:
        validation_path = directory / "chains" / f"{model_name}.validation.json"
        if (run := read_record(validation_path, directory / USAGE_FILE)) is None:
            print_lines(f"{directory.name:22} no result; see {directory / LOG_FILE}")
        elif run["passed"] and run["exit_status"] == 0:
            print_run(directory.name, run, "yes")
            passed_runs[directory] = run
        else:
            print_run(directory.name, run, f"NO, exit status {run['exit_status']}")
    if len(passed_runs) > 1:
        keys = "solver_call_count", "loglike_error_std", "wall_seconds", "cpu_seconds", "peak_bytes"
        medians = {key: statistics.median(run[key] for run in passed_runs.values()) for key in keys}
        print_run("  median of passed", medians, f"{len(passed_runs)} of {len(directories)}")
    return passed_runs


def report_baseline(label: str, cost: Record, lcdm_runs: Sequence[Record]) -> None:
    """Print a baseline's cost, and its ratio to the median of `lcdm_runs`.

    Parameters
    ----------
    label : str
        The baseline's name.
    cost : dict
        The content of its `COST_FILE`.
    lcdm_runs : sequence of dict
        The LCDM runs that passed, which may be none.
    """
    print_lines("", f"{label}: {'converged' if cost['converged'] else 'NOT converged'}")
    for key in ("proposal_count", "spectra_call_count", "solver_call_count", "cpu_seconds"):
        if key in cost:
            line = f"  {key:20}{cost[key]:9,.0f}"
            if lcdm_runs and key in lcdm_runs[0]:
                ratio = cost[key] / statistics.median(run[key] for run in lcdm_runs)
                line += f", {ratio:.1f} times that of tpm-emulate run"
            print_lines(line)


def report_lcdm(output_directory: Path, lcdm_runs: dict[Path, Record]) -> None:
    """Print the time of a step, and the comparisons with the baselines that have results.

    Parameters
    ----------
    output_directory : pathlib.Path
        The directory that contains those of `BASELINES`.
    lcdm_runs : dict[pathlib.Path, dict]
        The result of `report_model` for LCDM.
    """
    prefix = Path("chains", "lcdm")
    posteriors = {directory.name: read_chain(directory / prefix) for directory in lcdm_runs}
    for directory in lcdm_runs:
        with chdir(directory):
            theory_seconds, step_seconds = measure_step_time(
                prefix.with_suffix(".emulator.yaml"), posteriors[directory.name]
            )
        print_lines(
            f"{directory.name}: the emulator takes {1e3 * theory_seconds:.3f} ms "
            f"of a step of {1e3 * step_seconds:.3f} ms"
        )
    if cost := read_record(output_directory / "gpry" / COST_FILE):
        report_baseline(f"GPry {cost['version']}", cost, list(lcdm_runs.values()))
        posteriors["GPry"] = read_gpry_samples(output_directory / "gpry" / "samples.npz")
    if cost := read_record(output_directory / "plain" / COST_FILE):
        report_baseline("plain Cobaya", cost, list(lcdm_runs.values()))
        reference = read_chain(output_directory / "plain" / prefix)
        for label, samples in posteriors.items():
            print_lines("", f"{label} minus plain Cobaya:", *format_comparison(samples, reference))
        plain_prefix = (output_directory / "plain" / prefix).absolute()
        for directory in lcdm_runs:
            with chdir(directory):
                comparison = compare_at_chain(prefix.with_suffix(".emulator.yaml"), plain_prefix)
            print_lines(f"Plain Cobaya reweighted to {directory.name}: {comparison}")


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        choices=[*DEFAULT_SEED_COUNTS, *BASELINES],
        help="models and baselines to run (default: all)",
    )
    parser.add_argument("--output", type=Path, required=True, help="directory for all the runs")
    parser.add_argument(
        "--seeds", type=int, nargs="+", help="default: 1 2 3 for lcdm and w0wa, otherwise 1"
    )
    parser.add_argument("--gpry-python", help="a Python interpreter with GPry, Cobaya and CAMB")
    return parser.parse_args()


def main() -> None:
    """Run the selected parts, and print the results."""
    options = parse_arguments()
    parts, output_directory = options.parts or [*DEFAULT_SEED_COUNTS, *BASELINES], options.output
    directories: dict[str, list[Path]] = {}
    for name in filter(DEFAULT_SEED_COUNTS.__contains__, parts):
        for seed in options.seeds or range(1, DEFAULT_SEED_COUNTS[name] + 1):
            directory = output_directory / f"{name}_seed{seed}"
            directories.setdefault(name, []).append(directory)
            if not directory.exists():
                run_and_measure(EMULATE_COMMAND, build_input(name, seed), directory)
    interpreters = {"plain": sys.executable, "gpry": shutil.which(options.gpry_python or "")}
    for name in filter(BASELINES.__contains__, parts):
        directory = output_directory / name
        if not directory.exists() and (interpreter := interpreters[name]):
            command = os.path.abspath(interpreter), "-m", f"benchmarks.posterior_{name}"
            run_and_measure(command, build_input("lcdm", 1), directory)
        if not directory.exists():
            print_lines(f"{name} is skipped, since --gpry-python names no executable")
        elif not (directory / COST_FILE).exists():
            print_lines(f"{name}: no result; see {directory / LOG_FILE}")

    print_lines(f"{'run':22}  calls   error  wall (s)  CPU (s)  RSS (MB)  passed")
    passed_runs = {name: report_model(name, paths) for name, paths in directories.items()}
    if {"lcdm", *BASELINES} & set(parts):
        report_lcdm(output_directory, passed_runs.get("lcdm", {}))


if __name__ == "__main__":
    main()
