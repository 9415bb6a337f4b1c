"""Helpers that run `tpm-emulate run` and `verify` in the working directory, in this process."""

import io
import json
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from helpers import write_yaml

from tpm_stability.emulator.cli import main
from tpm_stability.emulator.posterior import report_plots


def run_step(step, info, *flags, status=0):
    """Run a step on `info`, and return its output. A failure must give one message."""
    path = write_yaml(Path("chain.yaml"), info)
    with redirect_stdout(io.StringIO()) as stream, redirect_stderr(stream):
        actual_status = main([step, str(path), "--serial", *map(str, flags)])
    output = stream.getvalue()
    assert (actual_status, output.count("error: ")) == (status, status == 1), output
    return output


def read_report(prefix="out/c"):
    return json.loads(Path(f"{prefix}.validation.json").read_text())


def read_files(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@contextmanager
def skip_report_pdf():
    """Omit the PDF, which takes as long as the rest of a run, and has its own tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_plots, "write_report_pdf", lambda *_: None)
        yield
