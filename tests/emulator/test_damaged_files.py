"""Seeded mutations of files: each mutated file is loaded, or rejected with `UserError`."""

import json
import shutil
from contextlib import suppress

import h5py
import numpy as np
import pytest
from file_mutations import (
    count_rejections,
    iter_archive_mutations,
    iter_byte_mutations,
    iter_json_mutations,
    list_invalid_arrays,
)
from helpers import TESTS, load_example

from tpm_stability import UserError
from tpm_stability.emulator.dataset import store
from tpm_stability.emulator.dataset.batch import SampleBatch
from tpm_stability.emulator.dataset.store import open_samples
from tpm_stability.emulator.model import package_files
from tpm_stability.emulator.model.package_files import read_package
from tpm_stability.emulator.model.surrogate import Surrogate
from tpm_stability.emulator.prescription.noise import read_noise
from tpm_stability.emulator.prescription.reader import read_prescription
from tpm_stability.emulator.training.checkpoints import Checkpoints, TrainedQuantity
from tpm_stability.emulator.training.principal_components import Scree
from tpm_stability.storage.journal import Journal

# Version 1 has no checksum, so only the explicit validation protects it.
DATA_DIRECTORY = TESTS / "data/format_1/emulator"


def load_and_predict(directory):
    package = read_package(directory)
    with np.errstate(all="ignore"):
        package.predict_at(np.full(len(package.space.ranges), 0.5), {}, package.networks)


def load_samples(path):
    with open_samples(path) as samples:
        samples.select_reference_points()


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(DATA_DIRECTORY, tmp_path / "copy")


@pytest.fixture
def checkpoint(directory):
    """A valid checkpoint's path, and the function that loads it."""
    package = read_package(directory / "package")
    config = read_prescription(load_example(DATA_DIRECTORY / "emulator.yaml")).networks[0]
    checkpoints = Checkpoints(directory / "package", "checksum", 0, package)
    trained = TrainedQuantity(package.networks["Cl/tt"], Scree(np.ones(3), 2), 0.01)
    checkpoints.save_quantity(config, trained)
    assert checkpoints.load_quantity(config).error == 0.01
    return checkpoints.directory / "Cl_tt.npz", lambda: checkpoints.load_quantity(config)


def test_read_package_validates_mutated_description(directory):
    path = directory / "package/emulator.json"
    original = path.read_bytes()
    mutations = iter_json_mutations(json.loads(original), np.random.default_rng(0))
    contents = [json.dumps(mutation).encode() for mutation in mutations]
    contents += iter_byte_mutations(original, 20)
    rejection_count = count_rejections(path, contents, lambda: load_and_predict(path.parent))
    assert rejection_count > 0.7 * len(contents)


def test_read_package_rejects_mutated_weights(directory):
    path = directory / "package/weights.npz"
    original = path.read_bytes()
    with np.load(path) as archive:
        contents = list(iter_archive_mutations(dict(archive)))
    assert count_rejections(path, contents, lambda: read_package(path.parent)) == len(contents)
    contents = iter_byte_mutations(original, 20)
    assert count_rejections(path, contents, lambda: load_and_predict(path.parent)) >= 20


def test_open_samples_validates_mutated_attributes(directory):
    path, rng = directory / "samples.h5", np.random.default_rng(0)
    with h5py.File(path) as file:
        attributes = dict(file.attrs)
    changes = [(name, value) for name in attributes for value in (0.5, "{", "[]")]
    for name in ("recipe", "code"):
        mutations = list(iter_json_mutations(json.loads(attributes[name]), rng))
        changes += [(name, json.dumps(mutation)) for mutation in mutations[::3]]
    accepted_count = 0
    for name, value in changes:
        with h5py.File(path, "r+") as file:
            file.attrs.update(attributes | {name: value})
        with suppress(UserError):
            load_samples(path)
            accepted_count += 1
    assert accepted_count < 0.3 * len(changes)


def test_open_samples_rejects_mutated_tables(directory):
    path, tables = directory / "samples.h5", {}
    with h5py.File(path) as file:
        file.visititems(lambda n, x: tables.update({n: x[:]}) if hasattr(x, "shape") else None)
    for name, table in tables.items():
        for value in list_invalid_arrays(table.astype(float) if table.dtype == object else table):
            shutil.copy(DATA_DIRECTORY / "samples.h5", path)
            with h5py.File(path, "r+") as file:
                del file[name]
                if value is not None:
                    file[name] = value
            with pytest.raises(UserError, match=f"is damaged.*'{name}'"):
                load_samples(path)
    contents = iter_byte_mutations((DATA_DIRECTORY / "samples.h5").read_bytes(), 20)
    assert count_rejections(path, contents, lambda: load_samples(path)) >= 20


def test_sample_batch_rejects_journal_of_another_command(tmp_path):
    Journal(tmp_path / "samples.h5").start({"problem": None})
    with pytest.raises(UserError, match="is not a journal of samples"):
        SampleBatch(tmp_path / "samples.h5")


def test_read_noise_validates_mutated_table(tmp_path):
    contents = iter_byte_mutations(b"# l tt ee\n30 1.5 1\n2000 1 2e-3\n", 100)
    path = tmp_path / "noise.txt"
    assert count_rejections(path, contents, lambda: read_noise(path, 50)) > 100


def test_checkpoints_ignore_mutated_file(checkpoint):
    path, load_checkpoint = checkpoint
    with np.load(path) as archive:
        contents = [*iter_archive_mutations(dict(archive)), path.read_bytes()[:-30], b""]
    for content in contents:
        path.write_bytes(content)
        assert load_checkpoint() is None


@pytest.mark.parametrize("error_type", [KeyError, ValueError, TypeError])
def test_loaders_propagate_bugs(checkpoint, monkeypatch, error_type):
    def raise_error(*_):
        raise error_type("injected bug")

    for owner, name, load in (
        (package_files, "parse_quantities", lambda: read_package(DATA_DIRECTORY / "package")),
        (Surrogate, "from_arrays", lambda: read_package(DATA_DIRECTORY / "package")),
        (Surrogate, "from_arrays", checkpoint[1]),
        (store, "_count_samples", lambda: load_samples(DATA_DIRECTORY / "samples.h5")),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, raise_error)
            with pytest.raises(error_type, match="injected bug"):
                load()
