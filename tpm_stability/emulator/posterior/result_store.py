"""The solver results of a run on disk, from which later runs take those that still apply."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import diff_settings
from tpm_stability.emulator.posterior.solver_results import SolverResult
from tpm_stability.storage.atomic_write import rename_to_backup
from tpm_stability.storage.journal import Journal

logger = logging.getLogger(__name__)

STORE_SUFFIX = ".solver"


class ResultStore:
    """The file ``OUTPUT.solver``: the solver's signature, and then each result as it arrives.

    Parameters
    ----------
    prefix : pathlib.Path
        The chain's output prefix.
    signature : Mapping[str, object]
        `SolverMetadata.signature`. An existing file with another one is renamed to a backup.

    Attributes
    ----------
    path : pathlib.Path
        The file.
    own_results : list of SolverResult
        Those that were in it already.
    """

    def __init__(self, prefix: Path, signature: Mapping[str, Any]) -> None:
        self._journal, self._signature = Journal(prefix, STORE_SUFFIX), signature
        self.path = self._journal.path
        self.own_results: list[SolverResult] = []
        if self.path.exists() and self._read_results(self.path) is not None:
            _, *records = self._journal.recover_records()
            self.own_results = [SolverResult(*record) for _, record in records]
            return
        if backup_path := self.restart():
            logger.info("Renamed the results of other solver code or settings to %s.", backup_path)

    def restart(self) -> Path | None:
        """Start an empty file, and return the backup of the existing one, if there is one."""
        backup_path = rename_to_backup(self.path)
        self._journal.start({"signature": dict(self._signature)})
        return backup_path

    def append_result(self, result: SolverResult) -> None:
        """Write `result` to the file."""
        self._journal.append(tuple(result))

    def iter_other_stores(self) -> Iterator[tuple[Path, list[SolverResult]]]:
        """Yield the path and the results of each file in this directory with the same signature."""
        for path in sorted(self.path.parent.glob(f"*{STORE_SUFFIX}")):
            if path != self.path and (results := self._read_results(path)):
                yield path, list(results)

    def _read_results(self, path: Path) -> Iterator[SolverResult] | None:
        records = Journal(path, "").iter_records()
        try:
            header = next(records, None)
        except UserError as error:
            logger.warning("%s", error)
            return None
        if not isinstance(header, dict) or diff_settings(header, {"signature": self._signature}):
            return None
        return (SolverResult(*record) for record in records)
