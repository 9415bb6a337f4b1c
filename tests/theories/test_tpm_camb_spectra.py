"""TPMCAMB on the EFTCAMB build at EFTCAMB_PATH."""

import os

import numpy as np
import pytest
from cobaya.yaml import yaml_load_file
from helpers import (
    STABLE_TPM,
    VETO,
    load_example,
    make_veto_options,
    needs_eftcamb,
    read_table,
    run_cobaya_command,
)
from tpm_camb_points import (
    FIXED,
    LINEAR_SETTINGS,
    REDSHIFTS,
    call_in_subprocess,
    compute_backgrounds,
    compute_every_quantity,
    compute_nonlinear_ratios,
    compute_spectra,
    describe_fault,
    find_instabilities,
)

from tpm_stability import TPM
from tpm_stability.theories.tpm_solver import compute_transition

pytestmark = needs_eftcamb
POINT = STABLE_TPM | {"H0": 72.0}
CORNERS = [
    {"Log_aT": Log_aT, "sig": sig, "M": M, "c": c}
    for Log_aT, sig in [(-7.5, 0.4), (-7.5, 3), (-3.5, 0.4), (-3.5, 3)]
    for M, c in [(-0.15, -0.04), (-0.003, -1e-6)]
]


def assert_spectra_agree(spectra, expected, multipoles, tolerance):
    scales = {"tt": expected["tt"], "ee": expected["ee"]}
    scales["te"] = np.sqrt(expected["tt"] * expected["ee"])
    for name, scale in scales.items():
        assert np.abs((spectra[name][multipoles] - expected[name]) / scale).max() < tolerance, name


@pytest.mark.parametrize("index", [0, 1])
def test_spectra_match_reference(index):
    rows = np.split(read_table("tpm_spectra.csv"), 2)[index]
    spectra = call_in_subprocess(compute_spectra, {name: rows[name][0] for name in POINT})
    assert_spectra_agree(spectra, rows, rows["ell"].astype(int), 1e-3)


def test_spectra_tend_to_general_relativity():
    spectra = call_in_subprocess(compute_spectra, POINT | {"M": -1e-7, "c": -1e-7})
    settings = LINEAR_SETTINGS | {"Accuracy.IntTolBoost": 2}  # EFTCAMB's minimum for any model
    expected = call_in_subprocess(compute_spectra, {"H0": 72}, theory="camb", extra_args=settings)
    multipoles = np.arange(2, 2501)
    assert_spectra_agree(spectra, {k: v[multipoles] for k, v in expected.items()}, multipoles, 1e-3)
    assert spectra["pp"][multipoles] == pytest.approx(expected["pp"][multipoles], rel=1e-3, abs=0)


def test_lensing_does_not_depend_on_numerical_settings():
    # The fifth force of a late, wide transition is the most sensitive to an error in c.
    point = POINT | {"Log_aT": -3.5, "sig": 3, "M": -0.004}
    settings = LINEAR_SETTINGS | {"EFTCAMB_turn_on_time": 2e-8}
    options = {"kinetic_floor": 1e-8, "spline_boost": 2, "extra_args": settings}
    default, precise = (call_in_subprocess(compute_spectra, point, **o) for o in ({}, options))
    assert default["pp"][2:1000] == pytest.approx(precise["pp"][2:1000], rel=1e-3, abs=0)


@pytest.mark.parametrize("mnu", [0, 0.06, 0.6])
def test_background_matches_built_in_solver(mnu):
    points = [corner | {"cosmomc_theta": 0.01041, "mnu": mnu} for corner in CORNERS]
    for point, result in zip(points, call_in_subprocess(compute_backgrounds, points), strict=True):
        background, _ = TPM().solve_background(FIXED | point)
        expected = background.H0 * background.compute_expansion_rate(REDSHIFTS)
        assert result["hubble"] == pytest.approx(expected, rel=1e-4)
        assert result["theta"] == pytest.approx(0.01041, rel=2e-5)

        x = np.log(result["a"])
        omega, omega_prime, _ = compute_transition(x, point["Log_aT"], point["sig"], point["M"])
        rate, later_rate = (background.compute_expansion_rate(np.expm1(d - x)) for d in (0, -1e-4))
        alpha_M, u = omega_prime / (1 + omega), 3 * point["c"] / rate**2 / (1 + omega)
        expected = 3 * alpha_M**2 + 4 * u * (alpha_M - u + np.log(later_rate / rate) / 1e-4)
        tolerance = 3e-8 * (1 + mnu / 0.06)  # without the correction, the error is about 5e-6
        assert result["gradient_term"] == pytest.approx(expected, rel=3e-3, abs=tolerance)


def test_tpm_camb_provides_quantities_of_camb():
    point = STABLE_TPM | {"cosmomc_theta": 0.01041}
    values = call_in_subprocess(compute_every_quantity, point)
    assert values["H0"] == pytest.approx(TPM().solve_background(FIXED | point)[0].H0, rel=1e-9)
    expected = {"sigma8": 0.8, "rdrag": 144, "omegam": 0.27, "tt": 5800, "unlensed_tt": 5800}
    expected |= {"power": 9000, "sigma_R": 1.0, "fsigma8": 0.45, "distance": 1230}
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=0.15)


def test_halo_model_receives_densities_over_planck_mass():
    ratios = call_in_subprocess(compute_nonlinear_ratios, POINT | {"M": -0.1})
    uncorrected = ratios.pop("uncorrected")
    assert 1.02 < uncorrected < 1.06
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=3e-3)


def test_unstable_point_does_not_reach_eftcamb():
    points = [POINT | change for change in ({"c": 0.005}, {"c": -0.09}, {"M": 0.001})]
    reasons = call_in_subprocess(find_instabilities, points)
    assert [reason.split()[0] for reason in reasons] == ["ghost", "gradient", "tachyonic"]


@pytest.mark.parametrize(
    ("fault", "message"), [(0.0, "is zero"), (np.nan, "not finite"), ("hubble", "H(z) differs")]
)
def test_invalid_result_raises_error(fault, message):
    assert message in call_in_subprocess(describe_fault, POINT, fault)


def test_network_of_built_in_solver_is_valid(tpm_run, tmp_path):
    info = load_example("TPM.yaml")
    options = info["theory"].pop("camb") | {"path": os.environ["EFTCAMB_PATH"]}
    info["theory"]["tpm_stability.TPMCAMB"] = options
    flat_likelihood = {"external": "lambda _self: 0.0", "requires": {"rdrag": None}}
    info["likelihood"] = {VETO: make_veto_options(tpm_run), "flat": flat_likelihood}
    info |= {"sampler": {"mcmc": {"max_samples": 5, "seed": 1}}, "output": "chain"}
    assert "of the stable prior is vetoed" in run_cobaya_command(info, tmp_path)
    # The updated input lists each component's parameters.
    updated = yaml_load_file(str(tmp_path / "chain.updated.yaml"))
    updated["sampler"]["mcmc"]["max_samples"] = 8
    assert "Resuming" in run_cobaya_command(updated, tmp_path, "--resume")
