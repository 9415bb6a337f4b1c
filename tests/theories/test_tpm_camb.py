"""What TPMCAMB does without EFTCAMB: its maps, its messages and its splines."""

import sys

import camb
import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.theory import Theory
from helpers import (
    COSMOLOGY,
    MAP,
    ROOT,
    STABLE_TPM,
    load_example,
    run_script,
    run_subprocess,
    write_yaml,
)
from hypothesis import given
from hypothesis import strategies as st

from tpm_stability import TPMCAMB, UserError, load_map
from tpm_stability.cobaya_adapter.model_builder import build_model
from tpm_stability.cobaya_adapter.signature import build_signature
from tpm_stability.theories.eft_splines import _solve_lambda
from tpm_stability.theories.fluids import Radiation
from tpm_stability.theories.spline_nodes import DenseRange, compute_nodes
from tpm_stability.theories.tpm_solver import Background, compute_transition

THEORY = "tpm_stability.TPMCAMB"


class SoundHorizonReader(Theory):
    def get_requirements(self):
        return ["rdrag"]


def test_mapper_needs_no_eftcamb(tmp_path):
    info = load_example("examples/tpm_planck.yaml") | {"likelihood": {"one": None}}
    path = write_yaml(tmp_path / "chain.yaml", info)
    run_script(MAP, "--yaml", path, "--base", 256, "--refine-iters", 0, cwd=tmp_path)
    stability_map = load_map(tmp_path / "tpm_stability_map.pkl")
    columns = dict(zip(stability_map.axes, stability_map.points.T, strict=True))
    is_inside = (columns["c"] > -0.05) & (columns["c"] < 0)
    assert np.array_equal(stability_map.stable[is_inside], columns["M"][is_inside] < 0)
    assert (columns["M"][is_inside] > 0).sum() > 5


@pytest.mark.parametrize(
    ("options", "other_theories", "message"),
    [
        ({"extra_arg": {"nnu": 4}}, {}, "Did you mean 'extra_args'"),
        ({}, {"reader": {"external": SoundHorizonReader}}, "rdrag .* only H.z. and distances"),
    ],
)
def test_mapper_explains_unsupported_input(options, other_theories, message):
    info = load_example("examples/tpm_planck.yaml") | {"packages_path": None}
    info["theory"] = {THEORY: options} | other_theories
    with pytest.raises(UserError, match=message):
        build_model(info)


def test_signature_equals_that_of_built_in_solver_with_tachyon_condition():
    info = load_example("examples/tpm_planck.yaml") | {"packages_path": None}
    settings = {"bbn_predictor": "PRIMAT_Yp_DH_Error.dat", "nnu": 3.2, "lmax": 3000}
    first, second = (
        build_signature(*build_model(info | {"theory": {name: {"extra_args": extra_args}}}), {})
        for name, extra_args in [
            (THEORY, settings | {"Transfer.high_precision": False}),
            ("tpm_stability.TPM", settings | {"tachyon_stability": True}),
        ]
    )
    assert first == second
    assert first["settings"] == {"nnu": 3.2, "tachyon_stability": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "global"}, r"is CAMB without EFTCAMB\. .* CAMB 2\.0\.5 or later"),
        ({"path": "builtin"}, r"found at path: builtin\. .* CAMB 2\.0\.5 or later"),
        ({"extra_args": {"EFTCAMB_turn_on_time": 0.01}}, "misses part of the transition"),
        ({"extra_args": {"EFTCAMB_turn_on_time": "1e-12"}}, "from 2e-08 to 1e-07, not 1e-12"),
        ({"kinetic_floor": 1e-5}, "kinetic_floor must be from 1e-08 to 1e-06"),
        ({"spline_boost": "high"}, "spline_boost must be from 1 to 2, not 'high'"),
        ({"extra_args": {"EFTCAMB_skip_RGR": False}}, "sets EFTCAMB_skip_RGR itself"),
        ({"extra_args": {"OLGamma3model": 1}}, "sets OLGamma3model itself"),
        ({"extra_args": {"dark_energy_model": "ppf"}}, "sets dark_energy_model itself"),
        ({"extra_args": {"tachyon_stability": False}}, "tachyon_stability: False would accept"),
        ({"extra_args": {"EFT_ghost_stability": "F"}}, "EFT_ghost_stability: F would accept"),
        ({"extra_args": {"EFTCAMB_stability_time": 0.01}}, "stability_time: 0.01 would accept"),
        ({"extra_args": {"omnuh2": 0.002}}, "sets omnuh2 itself"),
        ({"extra_args": {"EFTflag": 1}}, "does not implement EFTflag: 1"),
        ({"extra_args": {"EFT_gost_stability": True}}, "Did you mean 'EFT_ghost_stability'"),
        ({"extra_args": {"omk": 0.01}}, "does not implement omk"),
    ],
)
def test_tpm_camb_rejects_unsuitable_option(options, message):
    with pytest.raises(LoggedError, match=message):
        TPMCAMB(options)


@pytest.mark.parametrize(
    ("command", "expected"), [("doc", ["kinetic_floor"]), ("bib", ["2202.09356", "1312.5742"])]
)
def test_cobaya_describes_tpm_camb(command, expected):
    result = run_subprocess(
        [sys.executable, "-m", "cobaya", command, "tpm_stability.TPMCAMB"], ROOT
    )
    assert all(text in result.output for text in expected), result.output


@given(Log_aT=st.floats(-7.5, -3.5), sig=st.floats(0.4, 3), M=st.floats(-0.15, 0))
def test_lambda_gives_expansion_rate_of_built_in_solver(Log_aT, sig, M):
    fluids = camb.get_background(camb.set_params(**COSMOLOGY, nnu=3.046), no_thermo=True)
    c0, transition = STABLE_TPM["c"], (Log_aT, sig, M)
    x, L = _solve_lambda(fluids, transition, c0, np.log(1e-7))
    x, L = x[x <= 0], L[x <= 0]
    densities = fluids.get_background_densities(np.exp(x))
    density = (densities["tot"] - densities["de"]) / fluids.grhocrit * np.exp(-4 * x)
    omega, omega_prime, _ = compute_transition(x, *transition)
    background = Background(
        Log_aT=Log_aT, sig=sig, M=M, c=c0, H0=72, ommh2=0.1404, radiation=Radiation()
    )
    expansion_rate = np.sqrt((L + density + 2 * c0) / (1 + omega + omega_prime))
    assert expansion_rate == pytest.approx(
        background.compute_expansion_rate(np.expm1(-x)), rel=1e-4
    )


@given(centre=st.floats(-20, 2), spacing=st.floats(0.02, 0.5), boost=st.floats(1, 2))
def test_spline_nodes_have_requested_spacing(centre, spacing, boost):
    nodes = compute_nodes(-16, 0, [DenseRange(centre, 1, spacing)], 0.3, boost)
    steps, is_dense = np.diff(nodes), np.abs(nodes - centre) <= 1
    assert (nodes[0], nodes[-1]) == (-16, 0)
    assert steps.min() > 0
    assert steps.max() <= 0.3 / boost * 1.001
    assert np.all(steps[is_dense[1:] & is_dense[:-1]] <= spacing / boost * 1.001)
