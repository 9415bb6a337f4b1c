"""The commands, links and names in the docs."""

import inspect
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import MAP, ROOT, TRAIN, VIZ, copy_project, run_script, run_subprocess

import tpm_stability
import tpm_stability.emulator

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"(?:<!-- needs (.*) -->\n)?```(\w+)\n((?s:.*?))```")
INTERPRETERS = {"bash": ["bash", "-ec"], "sh": ["bash", "-nc"], "python": [sys.executable, "-c"]}


def find_help_options(*argv):
    return set(re.findall(r"^  (--[\w-]+)", run_script(*argv, "--help", cwd=ROOT), re.MULTILINE))


def find_documented_options(command):
    section = (ROOT / "docs/commands.md").read_text().split(f"## {command}")[1].split("\n## ")[0]
    return set(re.findall(r"^\| `(--[\w-]+)", section, re.MULTILINE))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text())], ids=lambda p: p.name
)
def test_docs_code_blocks_run(page, tmp_path):
    clone = copy_project(tmp_path / "clone")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    if desi_path := os.environ.get("DESI_DR2_PATH"):
        data_directory = clone / "packages/data/bao_data"
        shutil.copytree(desi_path, data_directory / "desi_bao_dr2")
        (data_directory / "version.dat").write_text("v99")
    is_available = {"": True, "MPI": shutil.which("mpirun"), "the DESI data": desi_path}
    for requirement, language, code in CODE_BLOCK.findall(page.read_text()):
        if language in INTERPRETERS and is_available[requirement]:
            result = run_subprocess([*INTERPRETERS[language], code], clone, env=environment)
            assert result.returncode == 0, f"{code}\n{result.output}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_docs_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target_path = page.parent / target if target else page
        assert target_path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("script", [MAP, TRAIN, VIZ])
def test_command_reference_lists_every_script_option(script):
    assert find_help_options(script) == find_documented_options(script)


def test_command_reference_lists_every_emulator_option():
    executable = Path(sys.executable).with_name("tpm-emulate")
    steps = ("run", "verify", "generate", "train", "validate")
    options = set().union(*(find_help_options(executable, step) for step in steps))
    assert options == find_documented_options("tpm-emulate")


@pytest.mark.parametrize("package", [tpm_stability, tpm_stability.emulator])
def test_api_page_lists_every_public_name_and_parameter(package):
    text = (ROOT / "docs/api.md").read_text()
    for name in package.__all__:
        assert re.search(rf"`(\w+\.)*{name}\b", text), name
        if inspect.isfunction(function := getattr(package, name)):
            for parameter in inspect.signature(function).parameters:
                assert re.search(rf"[`( ]{parameter}[`,)=]", text), (name, parameter)
