"""The CosmoSIS module, run by CosmoSIS. Set COSMOSIS_PREFIX to an environment that has it."""

import os
import shutil
import sysconfig
from dataclasses import replace
from pathlib import Path

import camb
import numpy as np
import pytest
import three_by_two
from helpers import ROOT, TESTS, needs_cosmosis, run_subprocess
from prescriptions import LMAX, POINT, edit_package

from tpm_stability.emulator import load_emulator

pytestmark = needs_cosmosis
MODULE_PATH = ROOT / "tpm_stability/emulator/cosmosis_module.py"
VALUES = {"h0": POINT["H0"] / 100, "a_s": POINT["As"], "n_s": POINT["ns"], "mnu": 0.06}
VALUES |= {name: POINT[name] for name in ("ombh2", "omch2", "tau")} | {"omega_k": 0.0}
OUTSIDE_H0 = 80
# For each run: the changed values, the changed options, and the expected message.
INVALID_RUNS = {
    "fixed_value": ({"mnu": 0.0}, {}, "mnu is 0.06 in the emulator"),
    "sigma8": ({"sigma_8": 0.8}, {}, "sigma8 is not set in the emulator"),
    "hubble": ({"h0": None, "hubble": 68.0}, {}, "cannot read hubble"),
    "recfast": ({"[recfast]\nRECFAST_fudge": 1.2}, {}, "does not read the section [recfast]"),
    "lmax": ({}, {"lmax": 700}, "needed up to l = 700"),
    "kmax": ({}, {"kmax": 6}, "needed up to k = 6"),
    "zmax": ({}, {"zmax": 4.0}, "needed at z = 4"),
    "zmax_background": ({}, {"zmax_background": 21}, "needed at z = 21"),
    "lmax_too_low": ({}, {"lmax": 1}, "lmax must be a number from 2"),
    "not_a_number": ({}, {"zmin": "low"}, "zmin must be a number"),
    "descending_grid": ({}, {"zmin": 2, "zmax": 1}, "zmax must be a number from 2"),
    "empty_grid": ({}, {"nz": 0}, "nz must be an integer from 1"),
    "setting": ({}, {"halofit_version": "mead2016"}, "halofit_version is 'mead2020'"),
    "dotted_setting": ({}, {"NonLinearModel.halofit_version": "bird"}, "version is 'mead2020'"),
    "misspelled_option": ({}, {"zmx": 2.0}, "Did you mean 'zmax'"),
    "posterior_package": (
        {},
        {"package": TESTS / "data/format_3/emulator/package"},
        "trained by 'tpm-emulate run' for one posterior",
    ),
    "missing_solver": ({}, {"outside": None}, "or set 'outside' to 'reject'"),
}
# Importing CosmoSIS takes longer than a run, so one process does several runs. Each leaves its
# exit status or message in exit.txt. Any other exception fails the process.
BATCH_PROGRAM = """
import contextlib, pathlib, sys
from cosmosis.main import main

directories, sys.argv = sys.argv[1:], ["cosmosis", "run.ini"]
for directory in directories:
    with contextlib.chdir(directory):
        try:
            status = main()
        except SystemExit as error:
            status = error.code
        pathlib.Path("exit.txt").write_text(str(status))
"""


def format_ini_entries(entries):
    return "\n".join(f"{name} = {value}" for name, value in entries.items() if value is not None)


def write_ini_files(directory, package_directory, values=None, options=None, sampler="test"):
    directory.mkdir(exist_ok=True)
    entries = format_ini_entries(VALUES | (values or {}))
    (directory / "values.ini").write_text(f"[cosmological_parameters]\n{entries}")
    (directory / "run.ini").write_text(f"""
[runtime]
sampler = {sampler}
[test]
save_dir = saved
[grid]
nsample_dimension = 7
[output]
filename = chain.txt
[pipeline]
modules = emulator {"three_by_two" if sampler == "grid" else ""}
values = values.ini
[three_by_two]
file = {TESTS / "three_by_two.py"}
data = data.npy
[emulator]
file = {MODULE_PATH}
{format_ini_entries({"package": package_directory, "outside": "reject"} | (options or {}))}
""")


def run_in_cosmosis_environment(program, arguments, directory, *, has_solver=False):
    """The environment has no Cobaya, CAMB or torch, unless `has_solver` adds them to its path."""
    python_path = [str(ROOT), *([sysconfig.get_path("purelib")] if has_solver else [])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(python_path)}
    executable = Path(os.environ["COSMOSIS_PREFIX"]) / "bin" / program
    result = run_subprocess([executable, *arguments], directory, env=environment)
    assert result.returncode == 0, result.output
    assert "Traceback" not in result.output
    return result.output


def run_batch(directory, *, has_solver):
    """Run the ini file in each subdirectory."""
    arguments = ["-c", BATCH_PROGRAM, *sorted(path.parent for path in directory.glob("*/run.ini"))]
    run_in_cosmosis_environment("python", arguments, directory, has_solver=has_solver)


@pytest.fixture(scope="module")
def runs_without_solver(build_cached_directory, full_package_directory):
    def build(directory):
        write_ini_files(directory / "valid", full_package_directory)
        for name, (values, options, _) in INVALID_RUNS.items():
            write_ini_files(directory / name, full_package_directory, values, options)
        run_batch(directory, has_solver=False)

    return build_cached_directory("cosmosis_without_solver", build)


@pytest.fixture(scope="module")
def runs_with_solver(build_cached_directory, full_package_directory):
    def build(directory):
        values, options = {"h0": OUTSIDE_H0 / 100}, {"outside": None}
        write_ini_files(directory / "valid", full_package_directory, values, options)
        package_copy = directory / "package"
        shutil.copytree(full_package_directory, package_copy, dirs_exist_ok=True)
        with edit_package(package_copy) as package:
            package.solver = replace(package.solver, source_hash="another build")
            package.reference.products["Pk/lin"] *= 1.001
        write_ini_files(directory / "changed_solver", package_copy, {}, options)
        run_batch(directory, has_solver=True)

    return build_cached_directory("cosmosis_with_solver", build)


def run_camb(package_directory, point, redshifts, **settings):
    settings |= load_emulator(package_directory).solver.settings
    return camb.get_results(
        camb.set_params(**point, **settings, redshifts=redshifts[::-1], nonlinear=True)
    )


@pytest.mark.parametrize(
    ("fixture_name", "hubble_constant"),
    [("runs_without_solver", POINT["H0"]), ("runs_with_solver", OUTSIDE_H0)],
    ids=["inside", "outside"],
)
def test_module_output_matches_camb(request, full_package_directory, fixture_name, hubble_constant):
    directory = request.getfixturevalue(fixture_name) / "valid"
    assert (directory / "exit.txt").read_text() == "0"

    def load_output(name):
        return np.loadtxt(directory / f"saved/{name}.txt")

    z = load_output("matter_power_nl/z")[::11]
    results = run_camb(full_package_directory, POINT | {"H0": hubble_constant}, z)
    ell = load_output("cmb_cl/ell")
    assert ell.tolist() == list(range(2, LMAX + 1))
    tt, ee, bb, te = results.get_total_cls(LMAX, CMB_unit="muK")[2:].T
    pp = results.get_lens_potential_cls(LMAX, raw_cl=True)[2:, 0] * ell * (ell + 1) / 2 / np.pi
    for name, expected in {"tt": tt, "ee": ee, "bb": bb, "pp": pp}.items():
        np.testing.assert_allclose(load_output(f"cmb_cl/{name}"), expected, rtol=4e-3)
    assert np.all(np.abs(load_output("cmb_cl/te") - te) < 4e-3 * np.sqrt(tt * ee))

    positive_z = load_output("distances/z")[1:]
    rs_dv, _, d_a, f_ap = results.get_BAO(positive_z, results.Params).T
    background = {"d_a": d_a, "rs_dv": rs_dv, "f_ap": f_ap, "h": results.h_of_z(positive_z)}
    background["mu"] = 5 * np.log10(results.luminosity_distance(positive_z)) + 25
    background["d_m"] = background["d_c"] = results.comoving_radial_distance(positive_z)
    for name, expected in background.items():
        np.testing.assert_allclose(load_output(f"distances/{name}")[1:], expected, rtol=2e-4)
    np.testing.assert_allclose(
        load_output("growth_parameters/sigma_8")[::11], results.get_sigma8()[::-1], rtol=2e-4
    )
    for section, nonlinear in (("matter_power_lin", False), ("matter_power_nl", True)):
        k_h = load_output(f"{section}/k_h")
        expected = results.get_matter_power_interpolator(nonlinear).P(z, k_h)
        np.testing.assert_allclose(load_output(f"{section}/p_k")[::11], expected, rtol=2e-3)


def test_module_recovers_true_point_in_three_by_two_fit(tmp_path, full_package_directory):
    power_z, z, k_h = np.linspace(0, 3, 31), np.linspace(0, 5, 300), np.geomspace(2e-4, 7.3, 400)
    results = run_camb(full_package_directory, POINT, power_z, WantCls=False)
    data = three_by_two.compute_spectra(
        z,
        results.comoving_radial_distance(z),
        results.h_of_z(z),
        POINT["H0"] / 100,
        results.Params.omegam,
        power_z,
        k_h,
        results.get_matter_power_interpolator().P(power_z, k_h),
    )
    np.save(tmp_path / "data.npy", data)
    # One row of the grid is above the trained range of omch2.
    grid = {"omch2": "0.1165 0.121 0.1255", "a_s": "2.02e-9 2.08e-9 2.14e-9"}
    write_ini_files(tmp_path, full_package_directory, grid, sampler="grid")
    output = run_in_cosmosis_environment("cosmosis", ["run.ini"], tmp_path)
    assert "Emulating camb" in output
    assert "Emulated 42 points. 7 were rejected" in output
    chain = np.loadtxt(tmp_path / "chain.txt")
    loglike = chain[:, -1] - np.nanmax(chain[:, -2])
    assert np.sum(~np.isfinite(loglike)) == 7
    assert sorted(chain[np.nanargmax(loglike), :2]) == pytest.approx([POINT["As"], POINT["omch2"]])
    assert np.nanmax(loglike) > -0.01
    assert np.nanmedian(loglike) < -3


@pytest.mark.parametrize("name", INVALID_RUNS)
def test_module_exits_on_unsupported_input(runs_without_solver, name):
    assert INVALID_RUNS[name][2] in (runs_without_solver / name / "exit.txt").read_text()


def test_module_exits_on_changed_solver(runs_with_solver):
    assert "Pk/lin differs by" in (runs_with_solver / "changed_solver/exit.txt").read_text()
