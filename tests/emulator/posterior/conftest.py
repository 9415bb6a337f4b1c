import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from chain_commands import run_step, skip_report_pdf
from curve_model import make_curve_input


@pytest.fixture(scope="session")
def verified_run(build_cached_directory):
    """The directory of a finished run of `make_curve_input`. Tests must not modify it."""

    def build(directory):
        with chdir(directory):
            Path("console.txt").write_text(run_step("run", make_curve_input()))

    return build_cached_directory("verified_run", build)


@pytest.fixture
def empty_directory(tmp_path):
    """Work in an empty directory, with no PDF reports."""
    with chdir(tmp_path), skip_report_pdf():
        yield tmp_path


@pytest.fixture
def verified_copy(verified_run, empty_directory):
    """Work in a copy of `verified_run`."""
    shutil.copytree(verified_run, empty_directory, dirs_exist_ok=True)
