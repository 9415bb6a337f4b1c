"""Recovery of a journal after a crash or damage."""

import pytest

from tpm_stability import UserError
from tpm_stability.storage.journal import Journal

RECORDS = ["header", ("first", 1), ("second", 2), ("third", 3)]


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "output")
    journal.start(RECORDS[0])
    journal.offsets = [journal.append(record) for record in RECORDS[1:]]
    return journal


def recover_records(journal):
    return [record for _, record in journal.recover_records()]


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0xFF
    path.write_bytes(content)


def test_iter_records_leaves_incomplete_record_in_file(journal):
    journal.path.write_bytes(content := journal.path.read_bytes()[:-1])
    assert list(journal.iter_records()) == RECORDS[:-1]
    assert journal.path.read_bytes() == content


def test_recover_records_keeps_complete_records_after_any_truncation(journal, caplog):
    content = journal.path.read_bytes()
    for size in range(journal.offsets[0], len(content) + 1):
        journal.path.write_bytes(content[:size])
        expected = RECORDS[: sum(end <= size for end in [*journal.offsets, len(content)])]
        assert recover_records(journal) == expected
        journal.append("next")
        assert recover_records(journal) == [*expected, "next"]
    assert not caplog.records


def test_recover_records_backs_up_a_journal_damaged_in_the_middle(journal, caplog):
    flip_byte(journal.path, journal.offsets[2] - 2)
    damaged_content = journal.path.read_bytes()
    assert recover_records(journal) == RECORDS[:2]
    assert f"is damaged at byte {journal.offsets[1]}" in caplog.text
    assert journal.path.with_suffix(".partial.damaged").read_bytes() == damaged_content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "its header is missing"),
        (b"tpm_stability journal 2\n\x05", "it has no complete record"),
        (b"tpm_stability journal 1\nrecords", "Finish it with that release"),
    ],
)
def test_recover_records_rejects_a_foreign_file_and_keeps_it(journal, content, message):
    journal.path.write_bytes(content)
    with pytest.raises(UserError, match=message):
        recover_records(journal)
    assert journal.path.read_bytes() == content


def test_read_records_detects_damage_during_the_run(journal):
    assert list(journal.read_records(journal.offsets[::-1])) == RECORDS[:0:-1]
    flip_byte(journal.path, journal.offsets[1] - 2)
    with pytest.raises(UserError, match="changed during this run"):
        list(journal.read_records(journal.offsets))
