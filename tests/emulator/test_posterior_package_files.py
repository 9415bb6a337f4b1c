"""The released packages of format versions 3 and 4, and damaged copies."""

import json
import shutil

import numpy as np
import pytest
from cobaya import get_model
from file_mutations import (
    count_rejections,
    iter_archive_mutations,
    iter_byte_mutations,
    iter_json_mutations,
)
from helpers import TESTS, load_example
from scipy.special import ndtr

from tpm_stability import UserError
from tpm_stability.emulator import load_emulator
from tpm_stability.emulator.model.package_files import read_any_package
from tpm_stability.emulator.posterior.chain_info import build_emulated_info
from tpm_stability.storage.checksums import compute_file_checksum, compute_json_checksum

DATA_DIRECTORY = TESTS / "data/format_3/emulator"


@pytest.fixture
def directory(tmp_path):
    return shutil.copytree(DATA_DIRECTORY / "package", tmp_path / "package")


def encode_with_checksum(description):
    content = {key: value for key, value in description.items() if key != "checksum"}
    return json.dumps(content | {"checksum": compute_json_checksum(content)}).encode()


def test_package_predicts_released_values_and_support():
    info = load_example(DATA_DIRECTORY / "chain.yaml")
    with get_model(build_emulated_info(info, ["camb"], DATA_DIRECTORY / "package")) as model:
        values = model.logposterior({"tau": 0.05, "H0": 67.6}, as_dict=True)["derived"]
        values["tt"] = model.provider.get_Cl(ell_factor=True)["tt"]
        values["Hubble"] = model.provider.get_Hubble([0.5, 1])
        values["Omega_b"] = model.provider.get_Omega_b(z=[0.5])
        with np.load(DATA_DIRECTORY / "predictions.npz") as expected:
            for name in ("tt", "Hubble", "Omega_b", "omegam"):
                np.testing.assert_allclose(values[name], expected[name], 1e-6, err_msg=name)
        points = ([0.075, 70], [0.08, 70], [0.075, 70.5])
        assert [np.isfinite(model.logpost(point)) for point in points] == [True, False, False]


def test_package_with_transition_features_predicts_released_values():
    package = read_any_package(TESTS / "data/format_4/emulator/package")
    points = np.array([[-5, 1, -0.03], [-4, 2.5, -0.02]])
    predictions = [package.predict_at(point, {})["derived"].item() for point in points]
    assert predictions == pytest.approx([145.32578, 146.39620], rel=1e-6)
    features = package.interface.compute_features(points)
    times = np.array([-13, -11.5, -10, -9, -8, -7, -6, -4.5])
    assert features[0, 3:-2] == pytest.approx(-0.03 * ndtr(-5 * np.log(10) - times))


def test_load_emulator_refuses_posterior_package():
    with pytest.raises(UserError, match="trained by 'tpm-emulate run' for one posterior"):
        load_emulator(DATA_DIRECTORY / "package")


@pytest.mark.parametrize("name", ["emulator.json", "weights.npz"])
def test_read_any_package_rejects_damaged_bytes(directory, name):
    path = directory / name
    contents = list(iter_byte_mutations(path.read_bytes(), 20))
    rejection_count = count_rejections(path, contents, lambda: read_any_package(directory))
    assert rejection_count == len(contents)


def test_read_any_package_validates_description_with_valid_checksum(directory):
    path = directory / "emulator.json"
    description = json.loads(path.read_text()) | {"settings": {}}
    # Otherwise most mutations would be those of single multipoles.
    for entry in (entry for group in description["groups"] for entry in group):
        entry["grid"] = {axis: values[:1] for axis, values in entry["grid"].items()}
    contents = list(
        map(encode_with_checksum, iter_json_mutations(description, np.random.default_rng(0)))
    )
    assert count_rejections(path, contents, lambda: read_any_package(directory)) > len(contents) / 2


def test_read_any_package_validates_weights_with_valid_checksum(directory):
    path, description_path = directory / "weights.npz", directory / "emulator.json"
    description = json.loads(description_path.read_text())

    def read_with_checksum():
        with path.open("rb") as file:
            description["weights_checksum"] = compute_file_checksum(file)
        description_path.write_bytes(encode_with_checksum(description))
        read_any_package(directory)

    read_with_checksum()
    with np.load(path) as archive:
        contents = list(iter_archive_mutations(dict(archive)))
    assert count_rejections(path, contents, read_with_checksum) == len(contents)
