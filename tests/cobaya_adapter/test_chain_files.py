import logging
from pathlib import Path

import cobaya
import numpy as np
import pytest
from cobaya.input import load_input_file
from gaussian_chain import make_gaussian_input
from getdist import loadMCSamples
from helpers import write_yaml

from tpm_stability import UserError, Workers
from tpm_stability.cobaya_adapter.chain_files import (
    find_chain_files,
    get_output_prefix,
    move_chain,
    read_chain,
)
from tpm_stability.cobaya_adapter.chain_runner import run_sampler


@pytest.fixture
def write_chain(tmp_path):
    def write(sampler="mcmc", **options):
        prefix = tmp_path / "source" / "chain"
        info = make_gaussian_input(sampler, **options)
        run_sampler(info, prefix, resume=False, workers=Workers(serial=True))
        return prefix

    return write


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_read_chain_removes_the_burn_in_of_each_file(write_chain):
    prefix = write_chain(max_samples=50)
    lines = Path(f"{prefix}.1.txt").read_text().splitlines(keepends=True)
    Path(f"{prefix}.2.txt").write_text("".join(lines[:21]) + lines[21][:40])
    files, handlers = read_directory(prefix.parent), list(logging.root.handlers)
    chain = read_chain(prefix)
    table = np.loadtxt(lines)[np.r_[15:50, 6:20]]
    assert (chain.names, chain.sampled_names) == (["x", "y", "total"], ["x", "y"])
    assert chain.labels == {"x": r"\xi", "y": "y", "total": "total"}
    np.testing.assert_allclose(chain.weights, table[:, 0])
    np.testing.assert_allclose(chain.values, table[:, 2:5])
    np.testing.assert_allclose(chain.loglikes, -0.5 * (table[:, 2:4] ** 2).sum(axis=1), atol=1e-5)
    assert (read_directory(prefix.parent), logging.root.handlers) == (files, handlers)


def test_read_chain_resets_the_temperature_as_cobaya_does(write_chain):
    prefix = write_chain(max_samples=50, temperature=4)
    expected = cobaya.load_samples(str(prefix), combined=True)
    tempered_weights = expected["weight"].to_numpy(copy=True)
    expected.reset_temperature()
    weights = read_chain(prefix, 0).weights
    np.testing.assert_allclose(weights, expected["weight"], rtol=1e-4)
    assert not np.allclose(weights, tempered_weights, rtol=0.1)


def test_read_chain_keeps_all_rows_of_a_nested_sampler(write_chain):
    prefix = write_chain()
    path = Path(f"{prefix}.updated.yaml")
    path.write_text(path.read_text().replace("  mcmc:", "  polychord:"))
    assert len(read_chain(prefix).weights) == 20


@pytest.mark.parametrize("sampler", ["minimize", "evaluate"])
def test_read_chain_returns_none_without_a_posterior_sample(write_chain, sampler):
    assert read_chain(write_chain(sampler)) is None


@pytest.mark.parametrize(
    ("suffix", "edit", "message"),
    [
        ("1.txt", None, "has no samples"),
        ("1.txt", lambda text: "", "Cannot read .*1.txt"),
        ("1.txt", lambda text: text.replace("total", "other"), "Cannot read .*1.txt.*total"),
        ("1.txt", lambda text: text + "1 2 3\n" + text.splitlines()[-1], "data row 21"),
        ("updated.yaml", None, "updated.yaml is missing"),
        ("updated.yaml", lambda text: "params: [", "Cannot read .*updated.yaml"),
    ],
)
def test_read_chain_rejects_damaged_files(write_chain, suffix, edit, message):
    path = Path(f"{(prefix := write_chain())}.{suffix}")
    if edit:
        path.write_text(edit(path.read_text()))
    else:
        path.unlink()
    with pytest.raises(UserError, match=message):
        read_chain(prefix)


def test_find_chain_files_excludes_other_prefixes_and_reports(tmp_path):
    expected = """.checkpoint .covmat .input.yaml .logZ .minimize.updated.yaml .minimum .minimum.txt
        .progress .updated.yaml _polychord_raw .1.txt .12.txt .txt _3.txt"""
    others = """2.1.txt _2.txt _2.updated.yaml _2.1.txt .b.1.txt .post.b.1.txt .log .unverified
        .validation.json .emulator.yaml .solver.h5 .yaml .input.yaml.locked"""
    for suffix in f"{expected} {others}".split():
        (tmp_path / f"a[1]+{suffix}").touch()
    paths = find_chain_files(tmp_path / "a[1]+")
    assert [path.name.removeprefix("a[1]+") for path in paths] == expected.split()
    assert find_chain_files(tmp_path / "missing" / "a") == []


def test_move_chain_leaves_a_chain_that_getdist_reads_and_cobaya_resumes(write_chain, tmp_path):
    source, target = write_chain(), tmp_path / "new" / "target" / "chain"
    files = read_directory(source.parent)
    move_chain(source, target)
    assert (read_directory(source.parent), read_directory(target.parent)) == ({}, files)
    assert loadMCSamples(str(target), no_cache=True).numrows == 20
    cobaya.run(str(target), override={"sampler": {"mcmc": {"max_samples": 30}}})
    assert Path(f"{target}.1.txt").read_bytes().startswith(files["chain.1.txt"])
    assert len(read_chain(target, 0).weights) == 30


def test_move_chain_refuses_a_target_with_any_chain_file(write_chain, tmp_path):
    source = write_chain()
    files = read_directory(source.parent)
    (tmp_path / "chain.2.txt").touch()
    with pytest.raises(UserError, match=r"chain\.2\.txt exists"):
        move_chain(source, tmp_path / "chain")
    assert read_directory(source.parent) == files


@pytest.mark.parametrize(
    ("name", "info"),
    [("a.b.yaml", {"debug": False}), ("a.yaml", {"output": "c/d"}), ("a.updated.yaml", {"a": 1})],
)
def test_get_output_prefix_agrees_with_cobaya(tmp_path, name, info):
    path = write_yaml(tmp_path / name, info)
    assert get_output_prefix(info, path) == Path(load_input_file(path)["output"])


@pytest.mark.parametrize("output", [None, "", False, 3, "chains/", "chains/."])
def test_get_output_prefix_suggests_a_missing_prefix(output):
    with pytest.raises(UserError, match="Set 'output: chains/a'"):
        get_output_prefix({"output": output}, Path("a.yaml"))
