"""What the commands share: argument types, common options and error reporting."""

import argparse
import math
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from tpm_stability.common.environment import WORKER_ENVIRONMENT
from tpm_stability.common.errors import UserError
from tpm_stability.common.logs import log_to_console

type Arguments = Sequence[str] | None
type Command = Callable[[argparse.Namespace], None]

MAX_WORKER_COUNT = 1024
DEFAULT_TIMEOUT_SECONDS = 300.0
MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS = 0.01, 1e6


def handle_cli_errors(
    parse_arguments: Callable[[Arguments], argparse.Namespace],
) -> Callable[[Command], Callable[..., int]]:
    """Make a decorator that turns a function of parsed options into a program's `main`.

    The program prints the package's log. It reports a `UserError` or an `OSError` as one message,
    which ``--debug`` precedes with the traceback. Other exceptions are bugs, and propagate.

    Parameters
    ----------
    parse_arguments : callable
        Parses `argv`. Its parser must have the option of `add_debug_option`.

    Returns
    -------
    callable
        The decorator. Its result takes an optional `argv`, and returns the exit status.
    """

    def decorate(command: Command) -> Callable[..., int]:
        def main(argv: Arguments = None) -> int:
            options = parse_arguments(argv)
            # A scheduler's SIGTERM must run the same cleanup as Ctrl-C.
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                with log_to_console(debug=options.debug):
                    command(options)
            except (UserError, OSError) as error:
                _report_error(error, f"error: {error}", debug=options.debug)
                return 1
            except KeyboardInterrupt as interrupt:
                _report_error(interrupt, "\nInterrupted.", debug=options.debug)
                return 130
            finally:
                signal.signal(signal.SIGTERM, previous_handler)
            return 0

        return main

    return decorate


def _report_error(error: BaseException, message: str, *, debug: bool) -> None:
    if debug:
        traceback.print_exception(error)
    print(message, *getattr(error, "__notes__", ()), file=sys.stderr)


def print_lines(*lines: str) -> None:
    """Print and flush, since a cluster's log file is block-buffered. For commands only.

    Parameters
    ----------
    *lines : str
        The lines, without line endings.
    """
    print(*lines, sep="\n", flush=True)


def parse_path(text: str) -> Path:
    """Convert an argument to a path.

    Parameters
    ----------
    text : str
        The argument. A leading ``~`` is expanded.

    Returns
    -------
    pathlib.Path
        The path, which need not exist.
    """
    return Path(text).expanduser()


def make_int_parser(low: int, high: int) -> Callable[[str], int]:
    """Make an argparse type for a bounded integer.

    Parameters
    ----------
    low, high : int
        The inclusive bounds.

    Returns
    -------
    callable
        The `type` for `add_argument`.
    """

    # argparse shows this function's name in "invalid integer value".
    def integer(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high:,}")
        return int(text)

    return integer


def make_float_parser(low: float, high: float) -> Callable[[str], float]:
    """Make an argparse type for a bounded float.

    Parameters
    ----------
    low, high : float
        The inclusive bounds.

    Returns
    -------
    callable
        The `type` for `add_argument`.
    """

    # argparse shows this function's name in "invalid number value".
    def number(text: str) -> float:
        if not low <= float(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low:g} and {high:g}")
        return float(text)

    return number


def parse_named_value(text: str) -> tuple[str, float]:
    """Parse an argument of the form ``NAME=VALUE``.

    Parameters
    ----------
    text : str
        The argument.

    Returns
    -------
    tuple[str, float]
        The name and the finite value.
    """
    name, (value,) = _parse_named_numbers(text, 1, "NAME=VALUE, such as M=-0.05")
    return name, value


def parse_named_range(text: str) -> tuple[str, tuple[float, float]]:
    """Parse an argument of the form ``NAME=LOW:HIGH``.

    Parameters
    ----------
    text : str
        The argument.

    Returns
    -------
    tuple[str, tuple[float, float]]
        The name and the finite interval, with low < high.
    """
    name, (low, high) = _parse_named_numbers(text, 2, "NAME=LOW:HIGH, such as c=-0.1:0.01")
    if low >= high:
        raise argparse.ArgumentTypeError(f"in '{text}', the lower end must come first")
    return name, (low, high)


def _parse_named_numbers(text: str, number_count: int, syntax: str) -> tuple[str, list[float]]:
    name, _, values = text.partition("=")
    try:
        numbers = [float(value) for value in values.split(":")]
    except ValueError:
        numbers = []
    if len(numbers) != number_count or not all(map(math.isfinite, numbers)):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form {syntax}")
    return name.strip(), numbers


def split_commas(tokens: Sequence[str] | None) -> list[str]:
    """Split a list argument that was typed as ``a b``, ``a,b`` or ``a, b``.

    Parameters
    ----------
    tokens : sequence of str or None
        The option's arguments.

    Returns
    -------
    list of str
        The items.
    """
    return " ".join(tokens or ()).replace(",", " ").split()


def add_debug_option(parser: argparse.ArgumentParser) -> None:
    """Add ``--debug``.

    Parameters
    ----------
    parser : argparse.ArgumentParser
        A command's parser.
    """
    parser.add_argument(
        "--debug", action="store_true", help="print the traceback of each error, also a theory's"
    )


def add_worker_options(
    parser: argparse.ArgumentParser, default_count: str = "the number of cores minus one"
) -> None:
    """Add ``--workers``, ``--serial``, ``--mpi`` and ``--timeout``, the arguments of `Workers`.

    Parameters
    ----------
    parser : argparse.ArgumentParser
        A command's parser.
    default_count : str
        The default of ``--workers``, for its help.
    """
    group = parser.add_argument_group("workers")
    group.add_argument(
        "--workers",
        type=make_int_parser(1, MAX_WORKER_COUNT),
        metavar="N",
        help=f"number of worker processes (default: {default_count})",
    )
    mode = group.add_mutually_exclusive_group()
    mode.add_argument(
        "--serial",
        action="store_true",
        help="for a debugger: run the theory in this process, with no timeout or crash isolation",
    )
    mode.add_argument("--mpi", action="store_true", help="use the ranks of mpirun as workers")
    group.add_argument(
        "--timeout",
        type=make_float_parser(MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS),
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="time limit for one point (default: %(default)g)",
    )


def prepare_environment() -> None:
    """Give a command's own process the workers' environment. Call it before importing NumPy."""
    os.environ.update(WORKER_ENVIRONMENT)
