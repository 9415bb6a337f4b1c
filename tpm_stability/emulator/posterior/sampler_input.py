"""The Cobaya input of the final chain, and the file for the user's further runs."""

import numpy as np
from cobaya.input import update_info
from cobaya.yaml import yaml_dump

from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.common.errors import UserError, convert_to_user_error
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.proposal import compute_cholesky
from tpm_stability.emulator.posterior.sampler import Population
from tpm_stability.storage.atomic_write import open_atomic

_RUN_KEYS = ("output", "resume", "force", "test")


def read_sampler_options(info: Info) -> Info:
    """Return the options of the sampler in `info`, with their defaults.

    Raises
    ------
    UserError
        If the sampler or one of its options is unknown, or it does not explore the posterior.
    """
    if len(info["sampler"]) > 1 or "evaluate" in info["sampler"]:
        raise UserError(
            f"The 'sampler' block has {', '.join(info['sampler'])}. Give one sampler that explores "
            "the posterior, such as mcmc."
        )
    with convert_to_user_error("The 'sampler' block is not valid"):
        return dict(*update_info({"sampler": info["sampler"]})["sampler"].values())


def prepare_sampler_input(
    info: Info, sampled_names: list[str], posterior: Population, paths: OutputPaths
) -> Info:
    """Start the sampler in the posterior, and write its covariance as the proposal.

    Parameters
    ----------
    info : dict
        A result of `build_emulated_info`. It is not modified.
    sampled_names : list of str
        The columns of `posterior`.
    posterior : Population
        A sample at temperature 1.
    paths : OutputPaths
        Where to write.

    Returns
    -------
    dict
        The input. Only `ref` and the proposal differ, which do not affect the posterior.
    """
    info = read_yaml({key: value for key, value in info.items() if key not in _RUN_KEYS})
    cholesky = compute_cholesky(posterior.points)
    best_point = posterior.points[np.argmax(posterior.logposts)]
    # With the other parameters fixed, since a `ref` has no correlations.
    widths = 1 / np.linalg.norm(np.linalg.inv(cholesky), axis=0)
    for name, centre, width in zip(sampled_names, best_point, widths, strict=True):
        info["params"][name]["ref"] = {
            "dist": "norm",
            "loc": float(centre),
            "scale": float(f"{width:.3g}"),
        }
    if "covmat" in read_sampler_options(info):
        with open_atomic(paths.covariance) as file:
            np.savetxt(
                file, cholesky @ cholesky.T, header=" ".join(sampled_names), encoding="utf-8"
            )
        ((name, options),) = info["sampler"].items()
        options = {key: value for key, value in (options or {}).items() if key != "covmat_params"}
        info["sampler"] = {name: options | {"covmat": str(paths.covariance)}}
    return info


def write_emulated_input(info: Info, paths: OutputPaths) -> None:
    """Write `info`, a result of `prepare_sampler_input`, with a new output and no fixed seed."""
    ((name, options),) = info["sampler"].items()
    # With the same seed, a second chain would repeat the first.
    sampler = {name: {key: value for key, value in (options or {}).items() if key != "seed"}}
    header = (
        "# A Cobaya input that uses the emulator of 'tpm-emulate run'. The sampler and the output\n"
        "# may be changed. Check each new chain with 'tpm-emulate verify'.\n"
    )
    content = info | {"sampler": sampler, "output": f"{paths.prefix}_emulated"}
    with open_atomic(paths.emulated_input) as file:
        file.write((header + yaml_dump(content)).encode())
