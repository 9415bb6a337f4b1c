"""Run a Cobaya input as it is, and record its cost in ``cost.json`` in the working directory.

After SIGTERM or Ctrl-C it stops at the next sample, and the record has ``converged`` false.
"""

import argparse
import json
import signal
import time
from pathlib import Path
from types import FrameType

from cobaya.run import run as run_cobaya
from cobaya.samplers.mcmc import MCMC
from cobaya.yaml import yaml_load_file

COST_FILE = "cost.json"


def run_plain_chain(input_path: Path) -> None:
    """Run a chain on CAMB, and update `COST_FILE` as it advances.

    Parameters
    ----------
    input_path : pathlib.Path
        A Cobaya input with the theory ``camb`` and the sampler ``mcmc``.
    """
    start, is_stop_requested = time.perf_counter(), False

    def request_stop(_signal_number: int, _frame: FrameType | None) -> None:
        # An exception raised here could be caught by Cobaya, and become a rejected point.
        nonlocal is_stop_requested
        is_stop_requested = True

    def write_cost(sampler: MCMC) -> None:
        theories = sampler.model.theory
        cost = {
            "converged": bool(sampler.converged),
            "solver_call_count": theories["camb.transfers"].timer.n,
            "spectra_call_count": theories["camb"].timer.n,
            "proposal_count": sampler.n_steps_raw,
            "cpu_seconds": time.process_time(),
            "wall_seconds": time.perf_counter() - start,
        }
        Path(COST_FILE).write_text(json.dumps(cost, indent=1))
        if is_stop_requested:
            sampler.collection.out_update()
            raise SystemExit(1)

    signal.signal(signal.SIGTERM, request_stop)
    signal.signal(signal.SIGINT, request_stop)
    info = yaml_load_file(str(input_path)) | {"timing": True}
    info["sampler"]["mcmc"] |= {"callback_function": write_cost, "callback_every": 1}
    write_cost(run_cobaya(info)[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="the Cobaya input")
    run_plain_chain(parser.parse_args().input)
