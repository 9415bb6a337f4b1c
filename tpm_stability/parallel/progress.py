"""The progress bar of a long evaluation."""

import logging
import sys
from typing import Any

from tqdm import tqdm

from tpm_stability.common.logs import PACKAGE_LOGGER


def create_progress_bar(
    total: int, initial: int = 0, description: str = "", *, is_hidden: bool = False
) -> tqdm[Any]:
    """Create a progress bar on standard error. In a log file, it is redrawn every 30 s.

    It is hidden if the level of the logger ``tpm_stability`` was set above INFO.

    Parameters
    ----------
    total : int
        The expected number of calls.
    initial : int
        The number of calls that are already done.
    description : str
        The name of the stage.
    is_hidden : bool
        Whether to hide it in any case.

    Returns
    -------
    tqdm.tqdm
        The bar, which is a context manager.
    """
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval_seconds = 0.2 if is_interactive else 30
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit="call",
        smoothing=0.02,
        mininterval=interval_seconds,
        maxinterval=interval_seconds * 10,
        miniters=1,
        disable=is_hidden or PACKAGE_LOGGER.level > logging.INFO,
    )
