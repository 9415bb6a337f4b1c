"""An append-only file of checksummed records, which holds an unfinished run."""

import io
import logging
import os
import pickle
import shutil
import struct
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from tpm_stability.common.errors import UserError
from tpm_stability.storage.atomic_write import convert_write_errors, open_atomic
from tpm_stability.storage.safe_load import FileFormatError, load_pickle, open_input_file

logger = logging.getLogger(__name__)

JOURNAL_SUFFIX = ".partial"
_MAGIC_PREFIX = b"tpm_stability journal "
_MAGIC = _MAGIC_PREFIX + b"2\n"
_FRAME_HEADER = struct.Struct("<QI")  # the length and the CRC-32 of the pickle that follows
_SYNC_INTERVAL_SECONDS = 2.0


class Journal:
    """The journal of one output file. Records are plain data and NumPy arrays.

    Parameters
    ----------
    output : pathlib.Path
        The file that the run will write when it finishes.
    suffix : str
        What is appended to `output` to name the journal.

    Attributes
    ----------
    path : pathlib.Path
        The journal: `output` with `suffix` appended.
    """

    def __init__(self, output: Path, suffix: str = JOURNAL_SUFFIX) -> None:
        self.path = Path(f"{output}{suffix}")
        self._sync_time = time.monotonic()

    def start(self, first_record: Any) -> None:
        """Create the journal atomically, replacing any existing one.

        Parameters
        ----------
        first_record : object
            The first record.
        """
        with open_atomic(self.path) as file:
            file.write(_MAGIC + _encode_frame(first_record))

    def append(self, record: Any) -> int:
        """Append a record.

        Parameters
        ----------
        record : object
            The record.

        Returns
        -------
        int
            Its offset in bytes, for `read_records`.
        """
        with convert_write_errors(self.path), self.path.open("ab") as file:
            offset = file.tell()
            file.write(_encode_frame(record))
            if time.monotonic() - self._sync_time > _SYNC_INTERVAL_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._sync_time = time.monotonic()
        return offset

    def recover_records(self) -> Iterator[tuple[int, Any]]:
        """Read every valid record, and then truncate the file after the last of them.

        A crash can leave only the last record incomplete. If more follows an invalid record, the
        file is damaged: a copy is kept, and a warning is logged.

        Yields
        ------
        offset : int
            The record's offset in bytes.
        record : object
            The record.
        """
        with open_input_file(self.path, "journal", "Start again without --resume.") as file:
            self._require_magic(file.read(len(_MAGIC)))
            offset = file.tell()
            while data := _read_frame(file):
                yield offset, load_pickle(io.BytesIO(data))
                offset = file.tell()
            if offset == len(_MAGIC):
                raise FileFormatError("it has no complete record")
            if file.read(1):
                backup_path = shutil.copy(self.path, f"{self.path}.damaged")
                logger.warning(
                    "%s is damaged at byte %d. The points after that are evaluated again, and the "
                    "file is kept as %s.",
                    *(self.path, offset, backup_path),
                )
        os.truncate(self.path, offset)

    def iter_records(self) -> Iterator[Any]:
        """Yield the valid records without changing the file, which another run may be writing."""
        with open_input_file(self.path, "journal", "Remove it.") as file:
            self._require_magic(file.read(len(_MAGIC)))
            while data := _read_frame(file):
                yield load_pickle(io.BytesIO(data))

    def read_records(self, offsets: Iterable[int]) -> Iterator[Any]:
        """Read records again, one at a time.

        Parameters
        ----------
        offsets : iterable of int
            Offsets from `append` or `recover_records`.

        Yields
        ------
        object
            The record at each offset.
        """
        with open_input_file(self.path, "journal", "Run again with --resume.") as file:
            for offset in offsets:
                file.seek(offset)
                if not (data := _read_frame(file)):
                    raise FileFormatError(f"the record at byte {offset} changed during this run")
                yield load_pickle(io.BytesIO(data))

    def _require_magic(self, magic: bytes) -> None:
        if len(magic) < len(_MAGIC) or not magic.startswith(_MAGIC_PREFIX):
            raise FileFormatError("its header is missing")
        if magic != _MAGIC:
            raise UserError(
                f"Another release of tpm-stability began the run in {self.path}. Finish it with "
                "that release, or start again without --resume."
            )


def _encode_frame(record: Any) -> bytes:
    data = pickle.dumps(record, protocol=4)
    return _FRAME_HEADER.pack(len(data), zlib.crc32(data)) + data


def _read_frame(file: IO[bytes]) -> bytes:
    """Return the next frame's pickle, or no bytes if the frame is incomplete or invalid."""
    header = file.read(_FRAME_HEADER.size)
    if len(header) < _FRAME_HEADER.size:
        return b""
    length, checksum = _FRAME_HEADER.unpack(header)
    data = file.read(min(length, os.fstat(file.fileno()).st_size))
    return data if zlib.crc32(data) == checksum else b""
