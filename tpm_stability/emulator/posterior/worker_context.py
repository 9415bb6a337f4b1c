"""The block in which a library function runs a chain's model."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tpm_stability.parallel.workers import Workers


@contextmanager
def open_workers(workers: Workers | int | None) -> Iterator[Workers]:
    """Enter `workers`, and afterwards restore the global state that Cobaya's `get_model` sets.

    Parameters
    ----------
    workers : Workers, int or None
        The argument of the library function. None selects one process for each core, since this
        process is idle while the solver runs.

    Yields
    ------
    Workers
        The workers.
    """
    excepthook = sys.excepthook
    levels = {handler: handler.level for handler in logging.root.handlers}
    try:
        with Workers.from_argument(
            os.process_cpu_count() if workers is None else workers
        ) as opened:
            yield opened
    finally:
        sys.excepthook = excepthook
        for handler, level in levels.items():
            handler.setLevel(level)
