"""An emulator at the points of a plain chain, which compares the two without sampling noise."""

from pathlib import Path

import numpy as np

from benchmarks.posterior_comparison import compute_statistics
from tpm_stability.cobaya_adapter.chain_files import read_chain
from tpm_stability.cobaya_adapter.chain_input import read_yaml
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel


def compare_at_chain(input_path: Path, plain_prefix: Path) -> str:
    """Reweight a plain chain to an emulator's likelihood and derived parameters.

    Parameters
    ----------
    input_path : pathlib.Path
        The Cobaya input of the emulator.
    plain_prefix : pathlib.Path
        A chain on the real theory, with the same likelihoods.

    Returns
    -------
    str
        The error in ln L, and the largest shifts of a mean and of a 68% or 95% limit.
    """
    chain = read_chain(plain_prefix)
    assert chain
    sampled_count = len(chain.sampled_names)
    model = EmulatedModel(read_yaml(input_path), chain.sampled_names)
    values, errors = chain.values.copy(), -chain.loglikes
    for index, row in enumerate(values):
        loglikes, derived = model.evaluate_point(row[:sampled_count])
        errors[index] += sum(loglikes.values())
        row[sampled_count:] = [derived[name] for name in chain.names[sampled_count:]]
    shifts = compute_statistics(values, chain.weights * np.exp(errors))
    shifts -= compute_statistics(chain.values, chain.weights)
    shifts = np.abs(shifts) / np.sqrt(np.diag(np.cov(chain.values.T, aweights=chain.weights)))
    return (
        f"at {len(errors):,} points, the error in ln L is "
        f"{np.sqrt(np.cov(errors, aweights=chain.weights)):.3f}; means shift by up to "
        f"{shifts[0].max():.3f} sigma, and limits by up to {shifts[1:].max():.3f} sigma"
    )
