"""The stages of a run: train and validate, run the chain, check it, and move it to the prefix."""

import logging
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tpm_stability.cobaya_adapter.chain_files import (
    Chain,
    find_sample_files,
    move_chain,
    read_chain,
)
from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.chain_runner import SamplerOutcome, run_sampler
from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import diff_settings, normalize_value
from tpm_stability.common.types import Array
from tpm_stability.emulator.model.package_files import read_any_package, write_package
from tpm_stability.emulator.model.posterior_package import PosteriorPackage
from tpm_stability.emulator.posterior.chain_check import (
    MIN_CHAIN_LENGTH,
    describe_disagreement,
    draw_chain_rows,
    is_too_short,
    read_optimum,
    select_sampled,
    validate_chain,
)
from tpm_stability.emulator.posterior.chain_info import expand_defaults
from tpm_stability.emulator.posterior.chain_prior import ChainPrior
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.report import (
    PosteriorResult,
    Report,
    describe_solver_support,
    describe_support,
    describe_validation,
    list_support_failures,
    write_report,
)
from tpm_stability.emulator.posterior.result_reuse import reuse_results
from tpm_stability.emulator.posterior.result_store import ResultStore
from tpm_stability.emulator.posterior.sampler import Population
from tpm_stability.emulator.posterior.sampler_input import (
    prepare_sampler_input,
    write_emulated_input,
)
from tpm_stability.emulator.posterior.solver import CallLimitError, NotVerifiedError, Solver
from tpm_stability.emulator.posterior.support_audit import SupportAudit, audit_support
from tpm_stability.emulator.posterior.trainer import Trainer
from tpm_stability.parallel.workers import Workers
from tpm_stability.stability.verdicts import Verdict
from tpm_stability.storage.atomic_write import convert_write_errors, rename_to_backup
from tpm_stability.storage.journal import Journal

logger = logging.getLogger(__name__)

_MAX_CHAIN_COUNT = 4
# Cobaya accepts new values of these when it resumes a chain.
_STOPPING_OPTIONS = ("max_samples", "Rminus1_stop", "Rminus1_cl_stop", "Rminus1_cl_level")
# Of the tolerance. A solver's threads can change its result slightly.
_MAX_REPEAT_ERROR_FRACTION = 0.1


@dataclass(frozen=True)
class _Checkpoint:
    """What an interrupted chain needs from the validation that preceded it."""

    settings: dict[str, Any]
    chain_input: dict[str, Any]
    verdicts: list[int]
    entries: Report
    support_weights: tuple[float | None, float]
    posterior: dict[str, Any]
    tail: dict[str, Any]


class StagedRun:
    """One execution of `run_chain`.

    Parameters
    ----------
    info : dict
        A result of `build_emulated_info`.
    solver : Solver
        The real model, with no results yet.
    paths : OutputPaths
        Where to write. There is no chain at the prefix.
    tolerance : float
        The limit on the standard deviation of the error in ln L.
    seed : int or None
        Seeds the run.
    resume : bool
        Whether to continue an earlier run with this prefix.
    """

    def __init__(
        self,
        info: Info,
        solver: Solver,
        paths: OutputPaths,
        tolerance: float,
        seed: Any,
        resume: bool,
    ) -> None:
        self._info, self._solver, self._paths, self._tolerance = info, solver, paths, tolerance
        self._names = solver.metadata.sampled_names
        self._prior = ChainPrior(expand_defaults(info), self._names)
        self._store = solver.store = ResultStore(paths.prefix, solver.metadata.signature)
        self._resume, self._reused_count = resume, 0
        earlier_results = self._store.own_results if resume else []
        solver.call_count = len(earlier_results)
        solver.unknown_count = sum(result.verdict == Verdict.UNKNOWN for result in earlier_results)
        # Each restart has its own stream, so that it cannot draw a training point again.
        sequence = np.random.SeedSequence(seed, spawn_key=[len(self._store.own_results)])
        self._rng = np.random.default_rng(sequence)
        self._journal = Journal(paths.staging_directory / "checkpoint")
        self._trainer: Trainer | None = None
        self._seconds: Counter[str] = Counter()
        self._resumed_verdicts: list[int] = []
        self._failed_check: Report = {}

    def produce_chain(self, workers: Workers) -> PosteriorResult:
        """Produce a verified chain at the prefix.

        Parameters
        ----------
        workers : Workers
            Under MPI, they run the chains.

        Returns
        -------
        PosteriorResult
            The report.

        Raises
        ------
        UserError
            If the chain cannot be verified. The report and the solver's results are kept.
        """
        self._mpi_worker_count = self._solver.worker_count if workers.uses_mpi else 0
        checkpoint = self._load_checkpoint() if self._resume else None
        if not checkpoint:
            self._back_up_validated_files()
        try:
            return self._run_stages(checkpoint, workers)
        except NotVerifiedError as error:
            self._report_failure(error)
            raise UserError(
                f"No verified chain was written. {error} The report is {self._paths.report}, and "
                f"the solver's results are kept in {self._store.path}."
            ) from error

    def _run_stages(self, checkpoint: _Checkpoint | None, workers: Workers) -> PosteriorResult:
        paths, points = self._paths, None
        for _ in range(_MAX_CHAIN_COUNT):
            with self._measure_time("training"):
                checkpoint = checkpoint or self._train_emulator(points)
            posterior = Population(**checkpoint.posterior)
            info = prepare_sampler_input(self._info, self._names, posterior, paths)
            logger.info("Running the sampler on the emulator, in %s.", paths.staging_directory)
            with self._measure_time("chain"):
                outcome = run_sampler(info, paths.staged_prefix, resume=True, workers=workers)
            with self._measure_time("checks"):
                chain = read_chain(paths.staged_prefix)
                points = self._draw_points(chain)
                entries = self._check_chain(checkpoint, points, outcome)
            if not entries["failures"]:
                write_emulated_input(info, paths)
                result = write_report(
                    paths, self._solver, entries | {"seconds": self._seconds}, chain
                )
                move_chain(paths.staged_prefix, paths.prefix)
                shutil.rmtree(paths.staging_directory)
                return result
            logger.info("The chain is discarded. %s", " ".join(entries["failures"]))
            checkpoint = None
        self._failed_check = entries
        raise NotVerifiedError(
            f"{_MAX_CHAIN_COUNT} chains failed their checks. {' '.join(entries['failures'])} "
            "Run again with --resume to continue."
        )

    @contextmanager
    def _measure_time(self, stage: str) -> Iterator[None]:
        start_time = time.monotonic()
        try:
            yield
        finally:
            self._seconds[stage] += round(time.monotonic() - start_time)

    def _back_up_validated_files(self) -> None:
        """Keep the emulator of an earlier run that finished, since other chains may use it."""
        paths = self._paths
        if paths.emulated_input.exists() and not paths.staging_directory.exists():
            for path in (paths.report, paths.report.with_suffix(".pdf"), paths.emulated_input):
                rename_to_backup(path)
            if backup_path := rename_to_backup(paths.package):
                logger.info("Renamed the previous emulator to %s.", backup_path)
        if not self._resume and find_sample_files(paths.staged_prefix):
            backup_path = rename_to_backup(paths.staging_directory)
            logger.info("Without --resume, the unfinished chain is renamed to %s.", backup_path)
        # They describe a package that is about to be replaced.
        with convert_write_errors(paths.report):
            for path in (paths.report, paths.report.with_suffix(".pdf"), paths.emulated_input):
                path.unlink(missing_ok=True)

    def _get_settings(self, model: EmulatedModel) -> dict[str, Any]:
        signature = self._solver.metadata.signature
        return {
            "signature": signature,
            "chain": model.predictor.settings,
            "tolerance": self._tolerance,
            "derived": {
                name: normalize_value(entry.get("derived"))
                for name, entry in self._info["params"].items()
                if isinstance(entry, dict)
            },
        }

    def _load_checkpoint(self) -> _Checkpoint | None:
        if not self._journal.path.exists():
            return None
        try:
            checkpoint = _Checkpoint(**next(self._journal.iter_records(), {}))
            settings = self._get_settings(EmulatedModel(self._info, self._names))
        except (UserError, TypeError) as error:
            logger.info("The unfinished chain cannot be continued: %s", error)
            return None
        if diff_settings(checkpoint.settings, settings):
            logger.info("The input has changed, so the unfinished chain is not continued.")
            return None
        if not self._is_validation_current(checkpoint):
            logger.info("A data file has changed, so the unfinished chain is not continued.")
            return None
        self._resumed_verdicts = checkpoint.verdicts
        # Cobaya cannot resume a chain with other columns, sampler options or number of ranks.
        if diff_settings(checkpoint.chain_input, chain_input := self._describe_chain_input()):
            logger.info(
                "The sampler, a parameter's options or the number of MPI ranks has changed, so the "
                "chain is restarted."
            )
            self._save_checkpoint(checkpoint := replace(checkpoint, chain_input=chain_input))
        return checkpoint

    def _describe_chain_input(self) -> dict[str, Any]:
        sampler = {
            name: {k: v for k, v in (options or {}).items() if k not in _STOPPING_OPTIONS}
            for name, options in self._info["sampler"].items()
        }
        blocks = {"sampler": sampler, "params": self._info["params"]}
        return dict(normalize_value(blocks | {"mpi_worker_count": self._mpi_worker_count}))

    def _is_validation_current(self, checkpoint: _Checkpoint) -> bool:
        """Repeat one point of the validation, since no setting records a data file's content."""
        entry = next(e for e in checkpoint.entries["points"] if e["kind"] == "posterior")
        point = self._prior.build_point(entry["parameters"])
        # The result is not stored, since the store is confirmed by `reuse_results` alone.
        self._solver.store = None
        (result,) = self._solver.solve_points(point[None])
        self._solver.store = self._store
        self._solver.results.clear()
        difference = abs(sum(result.loglikes.values()) - entry["solver_loglike"])
        return bool(result.loglikes) and difference < _MAX_REPEAT_ERROR_FRACTION * self._tolerance

    def _save_checkpoint(self, checkpoint: _Checkpoint) -> None:
        """Start a staging directory that has no chain."""
        shutil.rmtree(self._paths.staging_directory, ignore_errors=True)
        with convert_write_errors(self._paths.staging_directory):
            self._paths.staging_directory.mkdir()
        self._journal.start(asdict(checkpoint))

    def _list_verdicts(self) -> list[int]:
        # A trainer reads the results from before a resume again.
        earlier_verdicts = [] if self._trainer else self._resumed_verdicts
        return earlier_verdicts + [result.verdict for result in self._solver.results]

    def _write_package(self, package: PosteriorPackage) -> None:
        with convert_write_errors(self._paths.package):
            self._paths.package.mkdir(exist_ok=True)
            write_package(package, self._paths.package)

    def _load_model(self, package: PosteriorPackage) -> EmulatedModel:
        self._write_package(package)
        return EmulatedModel(self._info, self._names)

    def _train_emulator(self, chain_points: Array | None) -> _Checkpoint:
        shutil.rmtree(self._paths.staging_directory, ignore_errors=True)
        if not self._trainer:
            counts = reuse_results(self._solver, self._prior, self._store)
            # After a resume, this prefix's results are counted as its solver calls.
            self._reused_count = sum(counts.values()) - self._resume * counts.get(
                self._store.path, 0
            )
            trainer = Trainer(
                self._solver, self._prior, self._load_model, self._tolerance, self._rng
            )
            trainer.find_first_posterior()
            self._trainer = trainer
        trainer = self._trainer
        self._write_package(trainer.build_package(is_validated=False))
        if chain_points is not None:
            trainer.merge_points(chain_points)
        result = trainer.train_until_validated()
        self._write_package(result.package)
        checkpoint = _Checkpoint(
            self._get_settings(trainer.model),
            self._describe_chain_input(),
            self._list_verdicts(),
            self._describe_training(),
            (trainer.learner.excluded_weight, trainer.learner.misclassified_weight),
            asdict(result.posterior),
            asdict(result.tail),
        )
        self._save_checkpoint(checkpoint)
        return checkpoint

    def _describe_training(self) -> Report:
        trainer = self._trainer
        return {
            "failures": [],
            "warnings": trainer.validation.list_warnings()
            if trainer and trainer.validation
            else [],
            "tolerance": self._tolerance,
            "reused_result_count": self._reused_count,
            "validation_attempt_count": trainer.history.validation_count if trainer else 0,
            **describe_validation(trainer.validation if trainer else None, self._names),
            "history": trainer.history.rounds if trainer else [],
        }

    def _draw_points(self, chain: Chain | None) -> Array:
        if chain is None:
            return read_optimum(self._paths.staged_prefix, self._names)
        return select_sampled(chain, self._names)[draw_chain_rows(chain, self._rng)]

    def _check_chain(
        self, checkpoint: _Checkpoint, points: Array, outcome: SamplerOutcome
    ) -> Report:
        solver, entries = self._solver, dict(checkpoint.entries)
        populations = Population(**checkpoint.posterior), Population(**checkpoint.tail)
        failures, warnings = [], list(entries["warnings"])
        if outcome.converged is False:
            state = f"R-1 = {outcome.rminus1:.2g}" if outcome.rminus1 else "no value of R-1"
            warnings.append(
                f"The sampler stopped at max_samples with {state}, before it converged."
            )
        disagreement = describe_disagreement(points, populations, self._names, self._rng)
        if disagreement and len(points) == 1:
            raise NotVerifiedError(
                "The optimum is outside the posterior, where the emulator is not validated. Set "
                "'ignore_prior: false', or minimize with the real theory."
            )
        if len(points) > 1 and is_too_short(points):
            message = f"The chain has under {MIN_CHAIN_LENGTH} distinct samples after its burn-in."
            if disagreement:
                raise NotVerifiedError(f"{message} Raise 'max_samples'.")
            warnings.append(message)
        if disagreement:
            message = (
                f"The chain differs from an independent sample of the same posterior: "
                f"{disagreement}. It may be too short, or confined to one mode."
            )
            logger.info("%s Validating at its own points.", message)
            model = EmulatedModel(self._info, self._names)
            validation = validate_chain(solver, model, points, self._tolerance, self._rng)
            entries |= describe_validation(validation, self._names)
            failures += validation.list_failures()
            warnings += [message, *validation.list_warnings()]
        posterior_count = sum(entry["kind"] == "posterior" for entry in entries["points"])
        audit = (
            audit_support(solver, points, self._rng)
            if solver.has_check
            else SupportAudit(posterior_count, 0)
        )
        package = read_any_package(self._paths.package)
        assert isinstance(package, PosteriorPackage)
        if package.support.failure:
            warnings.append(
                "The solver gives no result in a region near the posterior. Its boundary was "
                "learned from solver calls, so check that those failures are physical."
            )
        if failures := failures + list_support_failures(solver, audit):
            self._write_package(replace(package, is_validated=False))
        return entries | {
            "failures": failures,
            "warnings": warnings,
            "sampler": asdict(outcome),
            "support": describe_support(
                solver, self._list_verdicts(), package.support, audit, checkpoint.support_weights
            )
            | describe_solver_support(posterior_count, 0),
        }

    def _report_failure(self, error: NotVerifiedError) -> None:
        entries = self._describe_training() | self._failed_check
        entries["failures"] = [str(error)]
        # A finished chain whose check needs more calls is kept for --resume.
        if not (isinstance(error, CallLimitError) and self._journal.path.exists()):
            shutil.rmtree(self._paths.staging_directory, ignore_errors=True)
            if trainer := self._trainer:
                self._write_package(trainer.build_package(is_validated=False))
                failures = trainer.validation.list_failures() if trainer.validation else []
                entries["failures"] += [text for text in failures if text not in str(error)]
        support = describe_support(
            self._solver, self._list_verdicts(), None, SupportAudit(0, 0), None
        )
        entries.setdefault("support", support)
        write_report(self._paths, self._solver, entries | {"seconds": self._seconds}, None)
