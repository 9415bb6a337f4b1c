"""The differences between two posteriors' means and limits, and their Monte Carlo noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tpm_stability.common.types import Array

BURN_IN_FRACTION = 0.3
BLOCK_COUNT, RESAMPLE_COUNT = 20, 200
LIMIT_PROBABILITIES = {"68% low": 0.16, "68% high": 0.84, "95% low": 0.025, "95% high": 0.975}
STATISTIC_NAMES = ("mean", *LIMIT_PROBABILITIES)


@dataclass(frozen=True)
class Samples:
    """The weighted samples of a Markov chain, in the chain's order.

    Attributes
    ----------
    names : list of str
        The d parameters.
    points : numpy.ndarray
        Shape (n, d).
    weights : numpy.ndarray
        Shape (n,).
    """

    names: list[str]
    points: Array
    weights: Array

    def select_columns(self, names: Sequence[str]) -> Array:
        """Return the columns of `points` for `names`, with shape (n, len(names))."""
        return self.points[:, [self.names.index(name) for name in names]]


def read_chain(prefix: Path) -> Samples:
    """Read the sampled and derived parameters of a Cobaya chain, without its burn-in.

    Parameters
    ----------
    prefix : pathlib.Path
        The chain's ``output``.

    Returns
    -------
    Samples
        The rows of all the chain's files.
    """
    paths = sorted(prefix.parent.glob(f"{prefix.name}.[0-9]*.txt"))
    with paths[0].open() as file:
        columns = file.readline().removeprefix("#").split()
    tables = [np.loadtxt(path, ndmin=2) for path in paths]
    table = np.vstack([rows[int(BURN_IN_FRACTION * len(rows)) :] for rows in tables])
    names = [name for name in columns if not name.startswith(("weight", "minuslog", "chi2"))]
    return Samples(names, table[:, [columns.index(name) for name in names]], table[:, 0])


def read_gpry_samples(path: Path) -> Samples:
    """Read the NPZ file that `benchmarks.posterior_gpry` writes."""
    with np.load(path) as arrays:
        return Samples(arrays["names"].tolist(), arrays["points"], arrays["weights"])


def compute_statistics(points: Array, weights: Array) -> Array:
    """Return the mean and the equal-tailed limits of each column, in `STATISTIC_NAMES` order."""
    probabilities = list(LIMIT_PROBABILITIES.values())
    limits = np.quantile(points, probabilities, axis=0, weights=weights, method="inverted_cdf")
    return np.vstack([np.average(points, axis=0, weights=weights), limits])


def estimate_noise(points: Array, weights: Array) -> Array:
    """Return the standard error of `compute_statistics`, from a bootstrap of blocks of rows."""
    generator = np.random.default_rng(0)
    block_indices = np.arange(len(points)) * BLOCK_COUNT // len(points)
    block_weights = generator.multinomial(
        BLOCK_COUNT, np.full(BLOCK_COUNT, 1 / BLOCK_COUNT), size=RESAMPLE_COUNT
    )
    resamples = [compute_statistics(points, weights * row[block_indices]) for row in block_weights]
    return np.std(resamples, axis=0) * np.sqrt(BLOCK_COUNT / (BLOCK_COUNT - 1))


def format_comparison(samples: Samples, reference: Samples) -> list[str]:
    """Tabulate the statistics of `samples` minus those of `reference`.

    Parameters
    ----------
    samples : Samples
        The posterior under test. `reference` must have all of its parameters.
    reference : Samples
        The posterior whose standard deviations are the units.

    Returns
    -------
    list of str
        A line for each parameter, with each difference and its standard error from both samples.
    """
    tested = samples.points, samples.weights
    expected = reference.select_columns(samples.names), reference.weights
    sigmas = np.sqrt(np.diag(np.cov(expected[0].T, aweights=reference.weights)))
    offsets = (compute_statistics(*tested) - compute_statistics(*expected)) / sigmas
    noise = np.hypot(estimate_noise(*tested), estimate_noise(*expected)) / sigmas

    def format_line(label: str, cells: Sequence[str]) -> str:
        return f"  {label:14}" + "".join(f"{cell:>17}" for cell in cells)

    lines = [format_line("in sigma", STATISTIC_NAMES)]
    for name, values, errors in zip(samples.names, offsets.T, noise.T, strict=True):
        cells = [
            f"{value:+.3f} +- {error:.3f}" for value, error in zip(values, errors, strict=True)
        ]
        lines.append(format_line(name, cells))
    for label, values in (("largest", offsets), ("  over noise", offsets / noise)):
        lines.append(format_line(label, [f"{value:.3f}" for value in np.abs(values).max(axis=1)]))
    return lines
