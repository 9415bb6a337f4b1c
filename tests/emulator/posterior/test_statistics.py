"""Whole runs on posteriors of difficult shapes, against plain Cobaya and against quadrature."""

import json

import cobaya
import numpy as np
import pytest
from helpers import write_yaml
from posterior_toys import build_input, integrate_posterior, is_stable

from tpm_stability import UserError, Workers
from tpm_stability.cobaya_adapter.chain_files import read_chain
from tpm_stability.cobaya_adapter.chain_input import read_yaml
from tpm_stability.emulator import PosteriorResult, run_chain
from tpm_stability.emulator.posterior import report_plots
from tpm_stability.emulator.posterior.chain_check import (
    describe_disagreement,
    draw_chain_rows,
    select_sampled,
    validate_chain,
)
from tpm_stability.emulator.posterior.chain_info import build_solver_info
from tpm_stability.emulator.posterior.emulated_model import EmulatedModel
from tpm_stability.emulator.posterior.sampler import Population
from tpm_stability.emulator.posterior.solver import open_solver
from tpm_stability.emulator.posterior.support_audit import MAX_REJECTED_WEIGHT, audit_support

NAMES = ["a", "b", "offset"]
PARTLY_UNSTABLE_REF = [
    {"dist": "norm", "loc": 0, "scale": 0.5},
    {"dist": "norm", "loc": 0, "scale": 1},
]
# The shape, the theory's class, and the ref of a and b.
CASES = {
    "curved, with a ref ten sigma off": ("curved", "Shaped", [10, -5]),
    "two modes, with a point ref in one": ("bimodal", "Shaped", [2, 0]),
    "boundary, with a check and an unstable ref": ("bounded", "Checked", [-3, 2]),
    "a band of failures, with no check": ("banded", "Shaped", PARTLY_UNSTABLE_REF),
}
CURVED, BIMODAL, CHECKED, BANDED = CASES


@pytest.fixture(scope="module", autouse=True)
def skip_pdf():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_plots, "write_report_pdf", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def run_case(build_cached_directory):
    def run(case):
        def build(directory):
            shape, theory, refs = CASES[case]
            info = build_input(directory / "x", shape, refs, theory=theory)
            run_chain(write_yaml(directory / "chain.yaml", info), workers=Workers(serial=True))

        directory = build_cached_directory(f"statistics_{list(CASES).index(case)}", build)
        path = directory / "x.validation.json"
        return PosteriorResult(directory / "x", path, json.loads(path.read_text()))

    return run


def compute_moments(points, weights):
    mean = np.average(points, 0, weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, 0, weights))


def draw_points(result):
    chain = read_chain(result.output)
    return select_sampled(chain, NAMES)[draw_chain_rows(chain, np.random.default_rng(0))]


def load_model(result):
    return EmulatedModel(read_yaml(f"{result.output}.emulator.yaml"), NAMES)


@pytest.mark.parametrize("case", CASES)
def test_run_chain_matches_plain_cobaya_and_quadrature(run_case, case):
    shape, theory, _ = CASES[case]
    result = run_case(case)
    assert result.report["passed"]
    points = draw_points(result)[:, :2]
    mean, std = compute_moments(points, None)
    *grid, weights = integrate_posterior(shape)
    expected_mean, expected_std = compute_moments(np.transpose(grid), weights)
    assert np.all(np.abs(mean - expected_mean) < 0.25 * expected_std)
    assert std == pytest.approx(expected_std, rel=0.15)

    # At a plain chain's own points, the comparison has no sampling noise.
    info = build_input(None, shape, [1, 0], theory=theory) | {"output": None, "debug": 40}
    info["sampler"]["mcmc"] |= {"max_samples": 1000, "covmat": f"{result.output}.covmat"}
    plain = cobaya.run(info)[1].samples(skip_samples=0.1)
    plain_points, plain_weights = np.array(plain[NAMES]), np.array(plain["weight"])
    ratios = np.exp(load_model(result).compute_logposts(plain_points) + plain["minuslogpost"])
    plain_mean, plain_std = compute_moments(plain_points, plain_weights)
    reweighted_mean, reweighted_std = compute_moments(plain_points, plain_weights * ratios)
    assert np.all(np.abs(reweighted_mean - plain_mean) < 0.05 * plain_std)
    assert reweighted_std == pytest.approx(plain_std, rel=0.05)
    assert np.average(ratios == 0, weights=plain_weights) < 2 * MAX_REJECTED_WEIGHT


def test_run_chain_finds_the_second_mode(run_case):
    assert np.mean(draw_points(run_case(BIMODAL))[:, 0] < 0) == pytest.approx(0.5, abs=0.15)


def test_run_chain_keeps_the_support_of_the_theory(run_case):
    a, b, _ = draw_points(run_case(CHECKED)).T
    assert np.mean(~is_stable(a - 0.2, b)) > 0.1, "the posterior must lean on the boundary"
    assert np.mean(~is_stable(a, b)) < MAX_REJECTED_WEIGHT


def test_run_chain_finds_the_region_beyond_a_band_of_failures(run_case):
    a, _, weights = integrate_posterior("banded")
    drawn = draw_points(run_case(BANDED))[:, 0]
    assert np.mean(drawn > 1) == pytest.approx(weights @ (a > 1), abs=0.08)
    assert np.mean((drawn > 0.3) & (drawn < 1)) < MAX_REJECTED_WEIGHT


def test_run_chain_spends_few_calls_if_the_check_is_cheap(run_case):
    assert run_case(CHECKED).report["solver_call_count"] < 50


@pytest.mark.parametrize(
    ("options", "expected_failure"),
    [
        ({}, None),
        ({"bias": 0.2}, "has a standard deviation of"),
        # The models agree within 2.7 sigma, and the emulator wrongly excludes the region beyond.
        ({"saturation": 2.7}, "of the tail points"),
        ({"shape": "bounded"}, "The real model rejects"),
    ],
)
def test_validate_chain_rejects_an_emulator_of_another_theory(run_case, options, expected_failure):
    result = run_case(CURVED)
    info = build_input(None, **{"shape": "curved", "refs": [0, 0]} | options)
    with open_solver(build_solver_info(info), Workers(serial=True)) as solver:
        names = solver.metadata.sampled_names
        model, points = load_model(result), draw_points(result)[:, list(map(NAMES.index, names))]
        model.set_sampled_names(names)
        failures = validate_chain(
            solver, model, points, 0.1, np.random.default_rng(1)
        ).list_failures()
    assert expected_failure in " ".join(failures) if expected_failure else not failures


def test_audit_support_detects_one_percent_on_rejected_points(run_case):
    points, rng = draw_points(run_case(CHECKED)), np.random.default_rng(0)
    info = build_input(None, "bounded", [1, 0], theory="Checked")
    with open_solver(build_solver_info(info), Workers(serial=True)) as solver:
        points = points[:, list(map(NAMES.index, solver.metadata.sampled_names))]
        assert audit_support(solver, points, rng).rejected_weight_bound < MAX_REJECTED_WEIGHT
        points[::100] = -5
        assert audit_support(solver, points, rng).rejected_weight_bound > 0.01


def test_describe_disagreement_detects_a_missing_and_an_extra_mode():
    rng = np.random.default_rng(0)
    first, second, chain = rng.standard_normal((3, 3000, 2))
    samples = Population(first, np.zeros(3000), 1), Population(2 * second, np.zeros(3000), 4)
    assert describe_disagreement(chain, samples, ["a", "b"], rng) is None
    assert "its a is offset" in describe_disagreement(
        chain[chain[:, 0] > 0], samples, ["a", "b"], rng
    )
    chain[:90] += 12
    assert "outside" in describe_disagreement(chain, samples, ["a", "b"], rng)


def test_run_chain_stops_at_the_noise_of_the_solver(tmp_path):
    write_yaml(tmp_path / "chain.yaml", build_input(tmp_path / "x", "linear", [0, 0], noise=0.5))
    with pytest.raises(UserError, match=r"no longer decreases .* numerical noise in the solver"):
        run_chain(tmp_path / "chain.yaml", workers=Workers(serial=True))
    report = json.loads((tmp_path / "x.validation.json").read_text())
    assert not report["passed"]
    assert report["solver_call_count"] < 250
    assert not list(tmp_path.glob("x.*txt"))


def test_run_chain_does_not_repeat_validation_until_it_passes(tmp_path):
    info = build_input(tmp_path / "x", "linear", [0, 0])
    info["likelihood"] = {"posterior_toys.Signal": {"noise": 0.25}}
    write_yaml(tmp_path / "chain.yaml", info)
    with pytest.raises(UserError, match=r"validations failed|no longer decreases"):
        run_chain(tmp_path / "chain.yaml", workers=Workers(serial=True))
    assert (
        json.loads((tmp_path / "x.validation.json").read_text())["validation_attempt_count"] <= 10
    )
