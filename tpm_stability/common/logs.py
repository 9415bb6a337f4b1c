"""The package's logger. Library functions only write to it, and commands attach the handler."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

PACKAGE_LOGGER = logging.getLogger("tpm_stability")
_logged_origins: set[tuple[type, str, int | None]] = set()


class _ConsoleHandler(logging.Handler):
    """Flushes each message, since a cluster's log file is block-buffered."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        stream = sys.stderr if record.levelno <= logging.DEBUG else sys.stdout
        print(prefix + self.format(record), file=stream, flush=True)


def is_debug_enabled() -> bool:
    """Return whether the package's logger accepts DEBUG records."""
    return PACKAGE_LOGGER.isEnabledFor(logging.DEBUG)


@contextmanager
def redirect_logs(handler: logging.Handler, level: int) -> Iterator[None]:
    """Send the package's log records to `handler` instead of the root logger.

    Parameters
    ----------
    handler : logging.Handler
        The destination.
    level : int
        The package's log level inside the block.

    Yields
    ------
    None
    """
    previous_level, previous_propagate = PACKAGE_LOGGER.level, PACKAGE_LOGGER.propagate
    PACKAGE_LOGGER.addHandler(handler)
    PACKAGE_LOGGER.setLevel(level)
    PACKAGE_LOGGER.propagate = False
    try:
        yield
    finally:
        PACKAGE_LOGGER.removeHandler(handler)
        PACKAGE_LOGGER.setLevel(previous_level)
        PACKAGE_LOGGER.propagate = previous_propagate
        _logged_origins.clear()


@contextmanager
def preserve_root_logger() -> Iterator[None]:
    """Restore the root logger's level and handlers after a block, since Cobaya sets both."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    try:
        yield
    finally:
        logging.root.setLevel(level)
        logging.root.handlers[:] = handlers


@contextmanager
def log_to_console(*, debug: bool = False) -> Iterator[None]:
    """Print the package's log messages to standard output.

    Parameters
    ----------
    debug : bool
        Also print DEBUG messages, to standard error.

    Yields
    ------
    None
    """
    with redirect_logs(_ConsoleHandler(), logging.DEBUG if debug else logging.INFO):
        yield


def log_traceback_once(error: BaseException, message: str) -> None:
    """Log a traceback at DEBUG level, unless the same line has raised the same type before.

    Parameters
    ----------
    error : BaseException
        An exception that was caught, such as a theory's at one of many points.
    message : str
        The line that precedes the traceback.
    """
    if not (is_debug_enabled() and error.__traceback__):
        return
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if (origin := (type(error), frame.filename, frame.lineno)) not in _logged_origins:
        _logged_origins.add(origin)
        PACKAGE_LOGGER.debug("%s", message, exc_info=error)
