"""The Cobaya theory, compared with `camb` in the same model."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model, load_samples
from cobaya.likelihoods.base_classes import (
    CMBlikes,
    InstallableLikelihood,
    make_forecast_cmb_dataset,
)
from cobaya.log import LoggedError
from helpers import ROOT, load_example, needs_eftcamb, run_cobaya_command, run_subprocess
from prescriptions import (
    ENV,
    LMAX,
    POINT,
    SHORT_TRAINING,
    edit_package,
    make_background_prescription,
    run_emulator_command,
    run_in_process,
)

from tpm_stability import UserError
from tpm_stability.emulator import load_emulator
from tpm_stability.emulator.dataset.camb_solver import CambSolver
from tpm_stability.emulator.predictor import PointOutcome

EMULATOR = "tpm_stability.emulator.Emulator"
REDSHIFTS = np.array([0, 0.31, 1.0, 2.9])
REDSHIFT_FUNCTIONS = (
    "Hubble",
    "angular_diameter_distance",
    "comoving_radial_distance",
    "sigma8_z",
    "fsigma8",
)
ALL_REQUIREMENTS = {
    "Cl": dict.fromkeys(("tt", "te", "ee", "bb", "pp"), LMAX),
    "Pk_interpolator": {"z": REDSHIFTS, "k_max": 4, "nonlinear": [False, True]},
    **{name: {"z": REDSHIFTS} for name in REDSHIFT_FUNCTIONS},
    "rdrag": None,
}
DERIVED_PARAMS = {"sigma8": None, "yheused": None}
OUTSIDE_POINT = POINT | {"H0": 80.0}
OMITTED = object()


def build_model(theory, likelihood=None, params=None, requirements=None):
    """Build a model that samples the parameters of POINT, except where `params` overrides them."""
    sampled = {name: {"prior": [value / 2, value * 2]} for name, value in POINT.items()}
    params = {k: entry for k, entry in (sampled | (params or {})).items() if entry is not OMITTED}
    likelihood = likelihood or {"one": {"requires": requirements or ALL_REQUIREMENTS}}
    return get_model({"theory": theory, "likelihood": likelihood, "params": params})


def make_emulator_block(package_directory, **options):
    return {EMULATOR: {"package": str(package_directory), **options}}


@pytest.fixture(scope="module")
def camb_model(full_package_directory):
    settings = load_emulator(full_package_directory).solver.settings
    return build_model({"camb": {"extra_args": settings}}, params=DERIVED_PARAMS)


@pytest.mark.parametrize(
    ("point", "outcome"),
    [(OUTSIDE_POINT, PointOutcome.SENT_TO_SOLVER), (POINT, PointOutcome.EMULATED)],
    ids=["outside", "inside"],
)
def test_theory_matches_camb(full_package_directory, camb_model, point, outcome):
    model = build_model(make_emulator_block(full_package_directory), params=DERIVED_PARAMS)
    np.testing.assert_allclose(
        model.logposterior(point).derived, camb_model.logposterior(point).derived, rtol=2e-4
    )
    assert dict(model.theory[EMULATOR].predictor.point_counts) == {outcome: 1}

    providers = emulator, solver = model.provider, camb_model.provider
    for options in ({}, {"ell_factor": True, "units": "muK2"}, {"units": "1"}, {"units": "K2"}):
        actual, expected = emulator.get_Cl(**options), solver.get_Cl(**options)
        assert actual.keys() == expected.keys()
        cross_scale = np.sqrt(expected["tt"] * expected["ee"])
        for name, values in actual.items():
            tolerance = 4e-3 * (cross_scale if name in ("te", "et") else expected[name])[: LMAX + 1]
            assert np.all(np.abs(values - expected[name][: LMAX + 1]) <= tolerance), name
    for name in REDSHIFT_FUNCTIONS:
        actual, expected = (getattr(p, f"get_{name}")(REDSHIFTS[::-1]) for p in providers)
        np.testing.assert_allclose(actual, expected, rtol=2e-4)
    assert emulator.get_Hubble(1.0, units="1/Mpc") == pytest.approx(
        solver.get_Hubble(1.0, units="1/Mpc"), rel=2e-4
    )
    assert emulator.get_param("rdrag") == pytest.approx(solver.get_param("rdrag"), rel=2e-4)
    for nonlinear in (False, True):
        actual, expected = (
            p.get_Pk_interpolator(nonlinear=nonlinear).P(REDSHIFTS, np.geomspace(1e-4, 4, 500))
            for p in providers
        )
        np.testing.assert_allclose(actual, expected, rtol=2e-3)


class ForecastLikelihood(CMBlikes):
    pass


def write_simulated_data(directory, provider):
    """Write CMB, BAO and supernova data for the provider's point, and return their likelihoods."""
    spectra = provider.get_Cl(ell_factor=True)
    spectra = {name: spectra[name][: LMAX + 1] for name in ("tt", "te", "ee")}
    make_forecast_cmb_dataset(spectra, "cmb", str(directory), 5, fwhm_arcmin=3, lmax=LMAX)

    redshifts, rdrag = REDSHIFTS[1:], provider.get_param("rdrag")
    distances = provider.get_angular_diameter_distance(redshifts) * (1 + redshifts)
    bao_ratios = {
        "DM_over_rs": distances / rdrag,
        "DH_over_rs": 1 / provider.get_Hubble(redshifts, "1/Mpc") / rdrag,
    }
    rows = [
        f"{z} {ratio} {ratio / 300} {name}"
        for name, ratios in bao_ratios.items()
        for z, ratio in zip(redshifts, ratios, strict=True)
    ]
    (directory / "bao.txt").write_text("\n".join(rows))

    magnitudes = 5 * np.log10(distances * (1 + redshifts)) + 5.7
    rows = [f"sn {z} {z} 0 {m} 0.001 0 0 0 0" for z, m in zip(redshifts, magnitudes, strict=True)]
    header = "#name zcmb zhel dz mb dmb x1 dx1 color dcolor"
    (directory / "sn.txt").write_text("\n".join([header, *rows]))
    np.savetxt(directory / "sn.cov", 1e-7 * np.eye(3).ravel())
    unused_covariances = ("stretch", "colour", "mag_stretch", "mag_colour", "stretch_colour")
    lines = ["data_file=sn.txt", "twoscriptmfit=F", "absdist_file=F", "pecz=0", "has_mag_covmat=T"]
    lines += ["mag_covmat_file=sn.cov", *(f"has_{name}_covmat=F" for name in unused_covariances)]
    (directory / "sn.dataset").write_text("\n".join(lines))
    bao_options = {"path": str(directory), "measurements_file": "bao.txt", "rs_fid": 1}
    return {
        "cmb": {"external": ForecastLikelihood, "dataset_file": str(directory / "cmb.dataset")},
        "bao.generic": bao_options | {"cov_file": None, "invcov_file": None},
        "sn.pantheon": {"dataset_file": str(directory / "sn.dataset")},
    }


def test_theory_matches_camb_in_cobaya_likelihoods(
    tmp_path, full_package_directory, camb_model, monkeypatch
):
    # The likelihoods read simulated data instead of their installed data.
    monkeypatch.setattr(InstallableLikelihood, "is_installed", lambda *_, **__: True)
    camb_model.logposterior(POINT)
    likelihoods = write_simulated_data(tmp_path, camb_model.provider)
    camb_block = {"camb": {"extra_args": load_emulator(full_package_directory).solver.settings}}
    theories = make_emulator_block(full_package_directory), camb_block
    actual, expected = (
        np.array([model.logposterior(p).loglikes for p in (POINT, POINT | {"H0": 69.2})])
        for model in (build_model(theory, likelihoods) for theory in theories)
    )
    loglike_decrease = expected[0] - expected[1]
    assert np.all(loglike_decrease > 0.5)
    assert np.all(np.abs(actual - expected) < 0.02 * loglike_decrease)


def test_theory_rejects_outside_point_on_request(full_package_directory, caplog):
    with build_model(make_emulator_block(full_package_directory, outside="reject")) as model:
        assert model.logposterior(OUTSIDE_POINT).logpost == -np.inf
        assert np.isfinite(model.logposterior(POINT).logpost)
    assert "1 were rejected, so these ranges acted as a prior" in caplog.text


@pytest.mark.parametrize(
    ("options", "params", "requirements", "message"),
    [
        ({}, {}, {"Cl": {"tt": LMAX + 1}}, "needed up to l = 601"),
        ({}, {}, {"Cl": {"pt": 10}}, "not trained for Cl/tp"),
        ({}, {}, {"Hubble": {"z": [21]}}, "needed at z = 21"),
        ({}, {}, {"Pk_grid": {"z": [3.5], "k_max": 1}}, r"needed at z = 3\.5"),
        ({}, {}, {"Pk_grid": {"z": [1], "k_max": 6}}, "needed up to k = 6"),
        ({}, {}, {"Pk_grid": {"z": [1], "k_max": 1, "vars_pairs": ["Weyl"] * 2}}, "cannot provide"),
        ({}, {}, {"Omega_b": {"z": [1]}}, "cannot provide Omega_b"),
        ({}, {"mnu": {"prior": [0, 1]}}, None, "The chain varies 'mnu'"),
        ({}, {"mnu": 0.1}, None, r"mnu is 0\.06 in the emulator and 0\.1 in this run"),
        ({}, {"omegak": 0.01}, None, "omk is 0 in the emulator"),
        ({}, {"omegak": 0, "omk": 0}, None, "are the same parameter"),
        ({}, {"H0": OMITTED, "cosmomc_theta": {"prior": [0, 1]}}, None, "varies 'cosmomc_theta'"),
        ({}, {"tau": OMITTED}, None, "needs 'tau'"),
        ({"extra_args": {"nnu": 4}}, {}, None, r"nnu is 3\.044 in the emulator"),
        ({"outside": "extrapolate"}, {}, None, "'code' or 'reject', not 'extrapolate'"),
        ({"package": "nonexistent"}, {}, None, "Give the directory"),
    ],
)
def test_theory_refuses_unsupported_input(
    full_package_directory, options, params, requirements, message
):
    # With "reject", the solver is not loaded.
    theory = make_emulator_block(full_package_directory, **{"outside": "reject"} | options)
    with pytest.raises(LoggedError, match=message):
        build_model(theory, params=params, requirements=requirements)


def test_theory_accepts_trained_fixed_values(full_package_directory):
    theory = make_emulator_block(full_package_directory, extra_args={"num_massive_neutrinos": 1})
    model = build_model(theory, params={"mnu": 0.06, "omk": 0, "tau": POINT["tau"]})
    assert np.isfinite(model.logposterior({k: v for k, v in POINT.items() if k != "tau"}).logpost)


def test_theory_refuses_large_error_unless_accepted(full_package_copy, caplog):
    with edit_package(full_package_copy) as package:
        package.training_summary.errors["Cl/ee"] = 0.11
    with pytest.raises(LoggedError, match="test error of 11% of cosmic variance"):
        build_model(make_emulator_block(full_package_copy))
    caplog.clear()
    build_model(make_emulator_block(full_package_copy, accept_errors=True))
    assert "Cl/ee has a test error" in caplog.text


def test_theory_refuses_other_solver_version(full_package_copy):
    with edit_package(full_package_copy) as package:
        package.solver = replace(package.solver, solver_id="camb 0.1")
    with pytest.raises(LoggedError, match=r"needs camb 0\.1 for points outside"):
        build_model(make_emulator_block(full_package_copy, accept_errors=True))


@pytest.mark.parametrize("trained_name", ["halofit_version", "NonLinearModel.halofit_version"])
def test_theory_checks_both_spellings_of_setting(tmp_path, trained_name):
    info = make_background_prescription(12, extra_args={trained_name: "takahashi"})
    info["samples"]["Nheld_back"] = 3
    del info["networks"][1:]
    for step in ("generate", "train"):
        assert run_in_process(step, info, tmp_path).status == 0

    def build_model_with(extra_args, **params):
        theory = make_emulator_block(tmp_path / "out/e", extra_args=extra_args)
        params |= {"H0": 65, "omch2": {"prior": [0.11, 0.13]}}
        return get_model({"theory": theory, "params": params, "likelihood": {"one": None}})

    for name in ("halofit_version", "NonLinearModel.halofit_version"):
        assert build_model_with({name: "takahashi"}).theory
        with pytest.raises(LoggedError, match="halofit_version is 'takahashi' in the emulator"):
            build_model_with({name: "mead2020"})
    assert build_model_with({}, **{"NonLinearModel.HMCode_logT_AGN": 7.8}).theory
    with pytest.raises(LoggedError, match=r"HMCode_logT_AGN is 7\.8 in the emulator and 8 in"):
        build_model_with({}, **{"NonLinearModel.HMCode_logT_AGN": 8.0})


@pytest.mark.filterwarnings("ignore:.* has a test error")
def test_theory_falls_back_to_solver_near_failed_samples(tmp_path, monkeypatch):
    """CAMB's background check rejects w + wa > 0. A later failure is injected at high H0."""
    compute_quantities = CambSolver.compute_quantities

    def compute_or_fail(self, inputs, quantities):
        if inputs["H0"] > 72:
            raise self.error_types[0]("no convergence")
        return compute_quantities(self, inputs, quantities)

    monkeypatch.setattr(CambSolver, "compute_quantities", compute_or_fail)
    ranges = {"H0": [60, 75], "w": [-1.2, -0.6], "wa": [0.0, 0.9]}
    info = make_background_prescription(50, ranges, extra_args={"dark_energy_model": "ppf"})
    info["samples"]["Nheld_back"] = 5
    del info["networks"][1:]
    result = run_in_process("generate", info, tmp_path)
    assert (result.status, result.output.count("failed: CAMBError")) == (0, 2)
    assert run_in_process("train", info, tmp_path).status == 0

    theory = make_emulator_block(tmp_path / "out/e", accept_errors=True)
    params = {name: {"prior": interval} for name, interval in ranges.items()}
    likelihood = {"one": {"requires": {"Hubble": {"z": [1]}}}}
    model = get_model({"theory": theory, "params": params, "likelihood": likelihood})
    points = ([65, -1, 0.1], [65, -0.7, 0.701], [74.9, -1, 0.1])
    assert [np.isfinite(model.logposterior(p).logpost) for p in points] == [True, False, False]
    predictor = model.theory[EMULATOR].predictor
    expected_counts = dict.fromkeys(set(PointOutcome) - {PointOutcome.REJECTED_OUT_OF_RANGE}, 1)
    assert predictor.point_counts == expected_counts
    assert "background check rejected 1. 1 were outside" in predictor.format_statistics()

    emulator = load_emulator(tmp_path / "out/e", accept_errors=True)
    for point, message in zip(points[1:], ("check rejects", "no convergence"), strict=True):
        with pytest.raises(UserError, match=message):
            emulator.predict(dict(zip(ranges, point, strict=True)))


def run_chain_near_instability(directory, theory_options):
    """Return the points and the log of a chain whose likelihood peaks in the unstable region."""
    params = {
        "EFTOmega0": {"prior": [0, 0.12], "ref": 0.1, "proposal": 0.01},
        "EFTw0": {"prior": [-1.05, -0.9], "ref": -1.0, "proposal": 0.01},
    }
    gaussian = "lambda EFTOmega0, EFTw0: -(EFTOmega0**2 + (EFTw0 + 1.04)**2) / 0.015**2 / 2"
    info = {
        "theory": {EMULATOR: {"python_path": str(ROOT), "accept_errors": True, **theory_options}},
        "likelihood": {"one": {"requires": {"Cl": {"tt": 30}}}, "gaussian": gaussian},
        "params": params,
        "sampler": {"mcmc": {"seed": 1, "max_samples": 500, "measure_speeds": False}},
        "output": "chain",
    }
    output = run_cobaya_command(info, directory, "--force")
    return load_samples(str(directory / "chain"), combined=True)[list(params)].to_numpy(), output


@needs_eftcamb
def test_theory_rejects_every_unstable_eftcamb_point(tmp_path):
    info = load_example("examples/emulators/eftcamb.yaml")
    solver = info["emulated_code"]
    solver |= {"path": os.environ["EFTCAMB_PATH"], "inputs": ["EFTOmega0", "EFTw0"]}
    solver["extra_args"] |= POINT | {"lmax": 100, "lens_potential_accuracy": 0}
    ranges = {name: info["samples"]["parameters"][name] for name in solver["inputs"]}
    info["samples"] = {"Ntraining": 12, "Nheld_back": 3, "parameters": ranges}
    info["networks"] = [
        {"quantity": "Cl/tt", "modes": {"range": [2, 30]}, "training": SHORT_TRAINING}
    ]
    assert "unstable: ghost instability" in run_emulator_command(
        "generate", info, tmp_path, "--workers", 2
    )
    run_emulator_command("train", info, tmp_path)

    def compute_unstable_fraction(points):
        program = f"""
import sys; sys.path.insert(0, {solver["path"]!r}); import camb
for omega, w in {points.tolist()}:
    params = camb.set_params(EFTOmega0=omega, EFTw0=w, feedback_level=0, **{solver["extra_args"]})
    try: camb.get_background(params); print(0)
    except camb.CAMBError: print(1)
"""
        result = run_subprocess([sys.executable, "-c", program], tmp_path, env=ENV)
        return np.array(result.stdout.split(), int).mean()

    package_directory = tmp_path / "emulators/eftcamb/eftcamb"
    options = {"package": str(package_directory), "outside": "reject"}
    with pytest.raises(AssertionError, match="Set 'path' to the directory of that build"):
        run_chain_near_instability(tmp_path, options)
    points, output = run_chain_near_instability(tmp_path, options | {"path": solver["path"]})
    assert "background check rejected" in output
    assert compute_unstable_fraction(points) == 0

    # Negative control: without the check, the same chain enters the unstable region.
    with edit_package(package_directory) as package:
        package.solver = replace(package.solver, needs_background_check=False)
    assert compute_unstable_fraction(run_chain_near_instability(tmp_path, options)[0]) > 0.5
