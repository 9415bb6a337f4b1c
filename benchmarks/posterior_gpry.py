"""Run GPry on the LCDM input, and write ``cost.json`` and ``samples.npz`` in the working directory.

GPry's documentation advises cropping the prior around the expected mode, so it gets
`CROPPED_PRIORS`, which the other methods do not. Its default acquisition engine needs a nested
sampler, and takes minutes an iteration with UltraNest, the one that pip installs. So it uses its
other engine, BatchOptimizer, and Cobaya's MCMC for the final sample. The rest is default.

BatchOptimizer in GPry 4.1 fails on NumPy 2.6, and works on 2.3.
"""

import argparse
import json
import resource
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cobaya.model import get_model
from cobaya.yaml import yaml_load_file
from gpry import Runner  # type: ignore[import-not-found]

CPU_LIMIT_SECONDS = 900
# The kernel's limit, for an iteration or a final sample that does not end.
HARD_CPU_LIMIT_SECONDS = 1080
# Planck 2018's means, plus and minus about ten of its standard deviations.
CROPPED_PRIORS = {
    "logA": (2.9, 3.2),
    "ns": (0.92, 1.01),
    "theta_MC_100": (1.038, 1.044),
    "ombh2": (0.021, 0.024),
    "omch2": (0.108, 0.132),
    "tau": (0.01, 0.13),
}


class CpuLimitReached(BaseException):
    """Stops GPry's loop. It is not an `Exception`, so that no library handles it."""


def run_gpry(input_path: Path) -> None:
    """Run GPry until it converges, or until another iteration would exceed `CPU_LIMIT_SECONDS`.

    Parameters
    ----------
    input_path : pathlib.Path
        A Cobaya input with the theory ``camb``, which samples the keys of `CROPPED_PRIORS`.
    """
    resource.setrlimit(resource.RLIMIT_CPU, (HARD_CPU_LIMIT_SECONDS,) * 2)
    start = time.perf_counter()
    info = yaml_load_file(str(input_path)) | {"timing": True}
    for name, (low, high) in CROPPED_PRIORS.items():
        info["params"][name]["prior"] = {"min": low, "max": high}
    model = get_model(info)
    iteration_end_times = [time.process_time()]

    def check_cpu_limit(_runner: Runner) -> None:
        iteration_end_times.append(time.process_time())
        if iteration_end_times[-1] + np.diff(iteration_end_times).max() > CPU_LIMIT_SECONDS:
            raise CpuLimitReached

    runner = Runner(
        model,
        gp_acquisition={"BatchOptimizer": {}},
        mc={"mcmc": {}},
        callback=check_cpu_limit,
        seed=info["sampler"]["mcmc"]["seed"],
    )
    with suppress(CpuLimitReached):
        runner.run()
    if not runner.has_converged:
        runner.generate_mc_sample()
    samples = runner.last_mc_samples()
    names = list(model.parameterization.sampled_params())
    np.savez("samples.npz", names=names, points=samples["X"], weights=samples["w"])
    cost = {
        "version": version("gpry"),
        "converged": bool(runner.has_converged),
        "solver_call_count": model.theory["camb.transfers"].timer.n,
        "cpu_seconds": time.process_time(),
        "wall_seconds": time.perf_counter() - start,
    }
    Path("cost.json").write_text(json.dumps(cost, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="the Cobaya input")
    run_gpry(parser.parse_args().input)
