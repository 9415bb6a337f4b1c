"""The emulator's getters at a training point, against the real solver in plain Cobaya."""

import numpy as np
import pytest
from cobaya import get_model
from curve_model import make_curve_input
from helpers import COSMOLOGY, ROOT, STABLE_TPM, VETO, load_example, needs_hi_class

from tpm_stability import UserError, Workers
from tpm_stability.common.logs import preserve_root_logger
from tpm_stability.emulator.model.package_files import write_package
from tpm_stability.emulator.posterior.chain_info import (
    EMULATOR_NAME,
    build_emulated_info,
    build_solver_info,
)
from tpm_stability.emulator.posterior.emulator_fit import EmulatorFit, PosteriorShape
from tpm_stability.emulator.posterior.initial_design import is_usable
from tpm_stability.emulator.posterior.result_store import ResultStore
from tpm_stability.emulator.posterior.solver import open_solver
from tpm_stability.emulator.posterior.solver_results import build_layout, convert_result
from tpm_stability.emulator.posterior.solver_task import SolverTask, TaskMode
from tpm_stability.stability.verdicts import Verdict

LIKELIHOOD = "boltzmann_requests.EveryRequest"
BIAS_THEORY = {"boltzmann_requests.BiasedDistance": None}
AMPLITUDE = "lambda h_percent: 2e-9 * h_percent / 70"
COMMON_PARAMS = {"h_percent": {"prior": [60, 80]}, "bias": {"prior": [0, 2]}}
CAMB_INPUT = {
    "theory": {
        "boltzmann_requests.HubbleConverter": None,
        "camb": {
            "requires": ["H0"],
            "extra_args": {"AccuracyBoost": 0.6, "lmax": 250, "halofit_version": "takahashi"},
        },
        **BIAS_THEORY,
    },
    "likelihood": {LIKELIHOOD: None},
    "params": COMMON_PARAMS
    | {"As": AMPLITUDE, "ombh2": 0.022, "omch2": 0.12, "tau": 0.06}
    | dict.fromkeys(("YHe", "thetastar", "sigma8", "omegam", "Y_p", "DH")),
}
CLASS_INPUT = {
    "theory": {
        "hi_classy.HiClassy": {
            "python_path": str(ROOT / "examples"),
            "extra_args": {
                "non_linear": "halofit",
                "tol_perturbations_integration": 1e-3,
                "delta_l_max": 100,
                "k_step_sub": 0.2,
                "l_max_ur": 8,
                "perturbations_sampling_stepsize": 0.3,
                "want_lcmb_full_limber": "no",
            },
        },
    },
    "likelihood": {
        "nuisance": "lambda bias: -bias",
        LIKELIHOOD: {"reads_biased_distance": False},
    },
    "params": COMMON_PARAMS
    | {"h_percent": {"prior": [60, 80], "drop": True}, "H0": "lambda h_percent: h_percent"}
    | {"A_s": AMPLITUDE, "tau_reio": 0.06}
    | dict.fromkeys(("YHe", "theta_s_100", "sigma8", "Omega_m")),
}


def evaluate_model(info, point):
    with preserve_root_logger(), get_model(info | {"stop_at_error": True}) as model:
        derived = model.logposterior(point, as_dict=True)["derived"]
        return model.likelihood[LIKELIHOOD].values | derived


@pytest.mark.parametrize(
    "info",
    [
        pytest.param(CAMB_INPUT, id="camb"),
        pytest.param(CLASS_INPUT, marks=needs_hi_class, id="classy"),
    ],
)
def test_emulator_reproduces_each_request(info, tmp_path):
    task = SolverTask(build_solver_info(info))
    interface = task.metadata.interface
    assert interface.parameter_names == ["h_percent"]
    assert set(interface.theory_names) == info["theory"].keys() - BIAS_THEORY.keys()
    assert task([TaskMode.CHECK, 70, 1]).verdict == Verdict.STABLE
    results = [task([TaskMode.SOLVE, h_percent, 1]) for h_percent in (67, 70)]
    ResultStore(tmp_path / "c", task.metadata.signature).append_result(results[0])
    results[:1] = ResultStore(tmp_path / "c", task.metadata.signature).own_results
    assert len(results) == 2
    # The grids are those of the first point, and the comparison is at the second.
    layout = build_layout(results[0], task.metadata.derived_names)
    samples = [(result, convert_result(result, layout)) for result in results]
    fit = EmulatorFit(interface, layout, samples, PosteriorShape(np.array([68.0]), np.eye(1)), None)
    write_package(fit.package, tmp_path)
    emulated_info = build_emulated_info(info, interface.theory_names, tmp_path)
    emulated_info["theory"][EMULATOR_NAME]["accept_errors"] = True
    point = {"h_percent": 70, "bias": 1.5}
    expected, actual = (evaluate_model(entry, point) for entry in (info, emulated_info))
    assert actual.keys() >= expected.keys()
    for name, values in expected.items():
        tolerance = 2e-3 if name.startswith("Pk") else 1e-6
        np.testing.assert_allclose(actual[name], values, tolerance, err_msg=name, strict=True)


def test_task_runs_builtin_solver_and_its_check():
    info = load_example("examples/tpm_chain.yaml")
    del info["likelihood"][VETO]
    settings = {"EFTflag": 3, "DesignerEFTmodel": 3}
    info["theory"] = {"camb": {"path": "builtin", "extra_args": settings}}
    task = SolverTask(build_solver_info(info))
    assert task.metadata.interface.requirement_names == ["Hubble", "angular_diameter_distance"]
    for changes, verdict in (({}, Verdict.STABLE), ({"c": 0.005}, Verdict.UNSTABLE)):
        point = list(map((STABLE_TPM | COSMOLOGY | changes).get, task.metadata.sampled_names))
        assert [task([mode, *point]).verdict for mode in TaskMode] == [verdict] * 2


def test_task_marks_result_with_skipped_getter_as_unusable(empty_directory):
    info = make_curve_input()
    info["likelihood"]["curve_model.MidpointData"] = {"min_slope": 0.3}
    task = SolverTask(build_solver_info(info))
    assert [is_usable(task([TaskMode.SOLVE, 0, slope, 1])) for slope in (0.2, 0.4)] == [False, True]


def test_task_refuses_camb_object_from_must_provide():
    info = CAMB_INPUT | {"theory": CAMB_INPUT["theory"] | {"boltzmann_requests.LateRequest": None}}
    info["likelihood"] = {LIKELIHOOD: None, "one": {"requires": {"age_squared": None}}}
    with pytest.raises(UserError, match=r"LateRequest.* requests CAMBdata in must_provide"):
        SolverTask(build_solver_info(info))


def test_solver_continues_after_crash(empty_directory):
    info = build_solver_info(make_curve_input(crash_call_count=2))
    with open_solver(info, Workers(1)) as solver:
        results = [solver.solve_points(np.array([[0, x, 1]]))[0] for x in (0.1, 0.2, 0.3)]
    assert [r.verdict for r in results] == [Verdict.STABLE, Verdict.UNKNOWN, Verdict.STABLE]
    assert (solver.call_count, solver.unknown_count) == (3, 1)
