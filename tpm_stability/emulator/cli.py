"""Run a Cobaya chain on a verified emulator, or build an emulator from a prescription file."""

import argparse
import os
import sys
from typing import TYPE_CHECKING

from tpm_stability.common import cli
from tpm_stability.emulator.posterior import limits as run_limits
from tpm_stability.emulator.prescription import limits

if TYPE_CHECKING:
    from tpm_stability.parallel.workers import Workers

_PRELOAD_MODULE = "tpm_stability.emulator.dataset.task"
_RUN_PRELOAD_MODULE = "tpm_stability.emulator.posterior.solver_task"


def parse_arguments(arguments: cli.Arguments) -> argparse.Namespace:
    """Parse the command line of ``tpm-emulate``.

    Parameters
    ----------
    arguments : sequence of str or None
        The arguments without the program's name. None selects ``sys.argv[1:]``.

    Returns
    -------
    argparse.Namespace
        The subcommand in ``step``, and its options.

    Raises
    ------
    SystemExit
        After ``--help``, or if an argument is invalid.
    """
    parser = argparse.ArgumentParser(prog="tpm-emulate", description=__doc__, suggest_on_error=True)
    subparsers = parser.add_subparsers(dest="step", required=True)

    def add_chain_step(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.add_argument("chain", type=cli.parse_path, help="the chain's Cobaya YAML file")
        subparser.add_argument(
            "--tolerance",
            type=cli.make_float_parser(run_limits.MIN_TOLERANCE, run_limits.MAX_TOLERANCE),
            default=run_limits.DEFAULT_TOLERANCE,
            metavar="X",
            help="limit on the standard deviation of the error in ln L (default: %(default)g)",
        )
        cli.add_debug_option(subparser)
        cli.add_worker_options(subparser, "the number of cores")
        return subparser

    run = add_chain_step("run", "train an emulator at the posterior, verify it, and run the chain")
    run.add_argument(
        "--max-calls",
        type=cli.make_int_parser(1, run_limits.MAX_CALL_COUNT),
        default=run_limits.DEFAULT_MAX_CALL_COUNT,
        metavar="N",
        help="limit on solver calls, including validation (default: %(default)d)",
    )
    run.add_argument("--resume", action="store_true", help="continue an interrupted or failed run")
    run.add_argument(
        "--dry-run",
        action="store_true",
        help="estimate the cost, beside that of a plain chain, and write nothing",
    )
    add_chain_step("verify", "compare the emulator of a finished chain with the solver")

    def add_step(name: str, summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.add_argument(
            "prescription", type=cli.parse_path, help="the prescription's YAML file"
        )
        cli.add_debug_option(subparser)
        return subparser

    generate = add_step("generate", "run the solver over the ranges, and store the samples")
    generate.add_argument(
        "--resume",
        action="store_true",
        help="continue an interrupted or finished run up to the prescription's sample counts",
    )
    cli.add_worker_options(generate)

    add_step("train", "fit the networks, and write the package")

    validate = add_step("validate", "measure and plot the errors, and store them in the package")
    validate.add_argument(
        "--noise",
        type=cli.parse_path,
        metavar="FILE",
        help="a table of noise spectra, to add to cosmic variance",
    )
    validate.add_argument(
        "--precise",
        type=cli.make_int_parser(0, limits.MAX_HIGH_ACCURACY_RUN_COUNT),
        default=limits.DEFAULT_HIGH_ACCURACY_RUN_COUNT,
        metavar="N",
        help="number of test samples to recompute at higher accuracy (default: %(default)d)",
    )
    cli.add_worker_options(validate)
    return parser.parse_args(arguments)


@cli.handle_cli_errors(parse_arguments)
def main(options: argparse.Namespace) -> None:
    """Run the step that the command line selects.

    Parameters
    ----------
    options : argparse.Namespace
        The result of `parse_arguments`. The decorator replaces it by the unparsed arguments, and
        returns the exit status.
    """
    if options.step == "train":
        os.environ["COBAYA_NOMPI"] = "1"
        from tpm_stability.emulator.prescription.train import train_emulator

        train_emulator(options.prescription)
        return

    cli.prepare_environment()
    from tpm_stability.parallel.workers import Workers

    has_chain = options.step in ("run", "verify")
    with Workers(
        # The main process of `run` and `verify` is idle while the solver runs.
        options.workers or (os.process_cpu_count() if has_chain else None),
        serial=options.serial,
        mpi=options.mpi,
        timeout=options.timeout,
        preload_module=_RUN_PRELOAD_MODULE if has_chain else _PRELOAD_MODULE,
    ) as workers:
        # These slow imports run while the first worker is starting.
        if has_chain:
            _run_chain_step(options, workers)
        elif options.step == "generate":
            from tpm_stability.emulator.prescription.generate import generate_samples

            generate_samples(options.prescription, resume=options.resume, workers=workers)
        else:
            from tpm_stability.emulator.prescription.validate import validate_emulator

            validate_emulator(
                options.prescription, noise=options.noise, precise=options.precise, workers=workers
            )


def _run_chain_step(options: argparse.Namespace, workers: Workers) -> None:
    from tpm_stability.emulator.posterior.run import estimate_run_cost, run_chain
    from tpm_stability.emulator.posterior.verify import verify_chain

    # As in cobaya-run, a module in the working directory can be a component.
    sys.path.insert(0, os.getcwd())
    if options.step == "verify":
        verify_chain(options.chain, tolerance=options.tolerance, workers=workers)
    elif options.dry_run:
        estimate_run_cost(options.chain, workers=workers)
    else:
        run_chain(
            options.chain,
            tolerance=options.tolerance,
            max_calls=options.max_calls,
            resume=options.resume,
            workers=workers,
        )


if __name__ == "__main__":
    sys.exit(main())
