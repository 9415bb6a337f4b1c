"""The marginal densities of a chain, computed by GetDist and drawn over a corner plot."""

import contextlib
import io
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import patheffects
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from tpm_stability.common.arguments import require_float
from tpm_stability.common.errors import UserError, format_exception_line
from tpm_stability.common.types import PathLike
from tpm_stability.stability.plots.corner import CornerPlot
from tpm_stability.stability.plots.options import BURN_IN_BOUNDS

if TYPE_CHECKING:
    from getdist import MCSamples

logger = logging.getLogger(__name__)

type Chain = PathLike | MCSamples | PosteriorOverlay

_OUTLINE = patheffects.withStroke(linewidth=2.4, foreground="white")
_CHAIN_FILE_SUFFIX = re.compile(r"\.(\d+\.txt|(updated|input)\.yaml)$")


@dataclass(frozen=True)
class PosteriorOverlay:
    """Marginal densities, which can be drawn on several figures that have the same axes.

    Attributes
    ----------
    densities : dict[tuple[str, str], object]
        GetDist's density for each pair of names (x, y). It is one-dimensional if x equals y.
    """

    densities: dict[tuple[str, str], Any]

    def draw(self, corner: CornerPlot) -> list[Artist]:
        """Draw the 68% and 95% contours, and the one-dimensional densities on the diagonal.

        Parameters
        ----------
        corner : CornerPlot
            The plot, with all its other data drawn. Its axis limits do not change.

        Returns
        -------
        list of matplotlib.artist.Artist
            The legend entry, or an empty list if there are no densities.
        """
        for (x_name, y_name), density in self.densities.items():
            panel = corner.get_panel(x_name, y_name)
            panel.autoscale_view()
            panel.set_autoscale_on(False)
            if x_name == y_name:
                height = 0.94 * density.P / density.P.max()
                panel.plot(density.x, height, "k", lw=1, transform=panel.get_xaxis_transform())
            else:
                levels = sorted(set(density.getContourLevels([0.68, 0.95])))
                lines = panel.contour(
                    density.x, density.y, density.P, levels, colors="k", linewidths=1.1
                )
                lines.set_path_effects([_OUTLINE])
        handle = Line2D([], [], color="k", label="posterior, 68% and 95%")
        return [handle] if self.densities else []


def compute_overlay(
    chain: Chain | None, plotted_axes: Sequence[str], burn_in: float
) -> PosteriorOverlay:
    """Compute a chain's marginal densities in the plotted axes that it varies.

    Parameters
    ----------
    chain : path-like, getdist.MCSamples, PosteriorOverlay or None
        A Cobaya output prefix, or samples, which are not modified. An earlier result for the same
        `plotted_axes` is returned as it is. None gives an empty overlay.
    plotted_axes : sequence of str
        The axes of the corner plot, in order.
    burn_in : float
        The fraction to discard at the start of each chain. It is ignored for `MCSamples` that are
        not from an MCMC run, or from which GetDist has already removed a burn-in.

    Returns
    -------
    PosteriorOverlay
        The densities.

    Raises
    ------
    UserError
        If an argument is invalid, GetDist cannot use the chain, or it varies no plotted axis.
    """
    burn_in = require_float("burn_in", burn_in, *BURN_IN_BOUNDS)
    if chain is None:
        return PosteriorOverlay({})
    if isinstance(chain, PosteriorOverlay):
        return chain

    with capture_getdist_output():
        from getdist import MCSamples, loadMCSamples

        if not isinstance(chain, str | os.PathLike | MCSamples):
            raise UserError(
                "chain must be a Cobaya output prefix or a getdist.MCSamples, "
                f"not a {type(chain).__name__}."
            )
        subject = "the chain" if isinstance(chain, MCSamples) else f"the chain {chain}"
        try:
            if isinstance(chain, MCSamples):
                samples = _copy_without_burn_in(chain, burn_in)
            else:
                prefix = _CHAIN_FILE_SUFFIX.sub("", str(Path(chain).expanduser().absolute()))
                samples = loadMCSamples(prefix, no_cache=True, settings={"ignore_rows": burn_in})
            densities = _compute_densities(samples, plotted_axes)
        except Exception as error:  # GetDist has no specific class for a missing or short chain.
            raise UserError(
                f"GetDist cannot use {subject}: {format_exception_line(error)}. Set chain "
                "(--chain) to the 'output' prefix of a Cobaya run that has enough samples."
            ) from error
    if not densities:
        raise UserError(
            f"None of {', '.join(plotted_axes)} varies in {subject}. "
            "Check chain (--chain) and params (--params)."
        )
    return PosteriorOverlay(densities)


def _copy_without_burn_in(samples: MCSamples, burn_in: float) -> MCSamples:
    samples = samples.copy()
    if samples.sampler == "mcmc" and not samples.properties.bool("burn_removed", False):
        # GetDist's removeBurn treats concatenated chains as one, and would shorten only the first.
        offsets = (0, samples.numrows) if samples.chain_offsets is None else samples.chain_offsets
        is_kept = np.ones(samples.numrows, bool)
        for start, stop in itertools.pairwise(offsets):
            is_kept[start : start + round((stop - start) * burn_in)] = False
        samples.filter(is_kept)
    return samples


def _compute_densities(
    samples: MCSamples, plotted_axes: Sequence[str]
) -> dict[tuple[str, str], Any]:
    names = [name for name in plotted_axes if samples.paramNames.hasParam(name)]
    # The stability boundary is a hard edge that no prior declares. Smoothing must not cross it.
    samples.setRanges({name: (samples[name].min(), samples[name].max()) for name in names})
    samples.updateBaseStatistics()
    return {
        (x, y): samples.get1DDensity(x) if x == y else samples.get2DDensity(x, y)
        for x, y in itertools.combinations_with_replacement(names, 2)
    }


@contextlib.contextmanager
def capture_getdist_output() -> Iterator[None]:
    """Discard what GetDist prints, and demote its warnings about bandwidths to DEBUG."""

    def demote_record(record: logging.LogRecord) -> bool:
        logger.debug("GetDist: %s", record.getMessage())
        return False

    # GetDist calls `logging.warning`, which configures the root logger if that has no handler.
    root_logger, handler = logging.getLogger(), logging.NullHandler()
    root_logger.addHandler(handler)
    root_logger.addFilter(demote_record)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        root_logger.removeFilter(demote_record)
        root_logger.removeHandler(handler)
