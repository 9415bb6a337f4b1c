import re

import matplotlib
import numpy as np
import pytest
from matplotlib.contour import ContourSet

from tpm_stability.cobaya_adapter.chain_files import Chain
from tpm_stability.emulator.posterior.report_plots import create_report_pages, write_report_pdf

INVALID_MATHTEXT = r"a$\undefined{$"


def make_chain(names, row_count=300):
    values = np.random.default_rng(0).normal(size=(row_count, len(names)))
    labels = dict.fromkeys(names, r"\undefined{")
    return Chain(names, names[:-1], labels, values, np.ones(row_count), np.zeros(row_count))


def make_point(kind, names, depth, error):
    return {
        "kind": kind,
        "parameters": dict.fromkeys(names, depth / 4),
        "depth": depth,
        "solver_loglike": error - depth,
        "emulator_loglike": -depth,
        "error": error,
        "error_limit": 1.0 if kind == "tail" else None,
    }


def make_report(names, **changes):
    points = [("posterior", 1.0, 2.05), ("tail", 8.0, 2.5), ("tail", 12.0, 0.5)]
    return {
        "passed": True,
        "failures": [],
        "warnings": [f"{names[0]} is uncertain."],
        "chain": f"chains/{names[0]}",
        "solver": "camb 2.1.0",
        "tolerance": 0.1,
        "solver_call_count": 45,
        "reused_result_count": 0,
        "background_check_count": 0,
        "loglike_error_std": 0.031,
        "loglike_error_std_interval": [0.02, 0.06],
        "loglike_error_mean": 2.0,
        "shift_bound_sigma": 0.06,
        "likelihoods": {name: {"error_mean": 0.01, "error_std": 0.02} for name in names},
        "derived_error_sigma": {names[-1]: 0.004},
        "reweighting": {
            "effective_sample_size": 11.9,
            "effective_sample_fraction": 0.99,
            "shifts_sigma": {name: {"value": 0.01, "error": 0.02} for name in names},
        },
        "tail_temperature": 3.0,
        "points": [make_point(kind, names[:-1], *values) for kind, *values in points],
        "support": {
            "method": "The theory checked each sample.",
            "checked_count": 600,
            "rejected_weight": 0.001,
            "rejected_weight_bound": 0.004,
            "excluded_weight": None,
        },
        "history": [
            {"round": index, "solver_call_count": 10 * index, "estimated_error": error}
            for index, error in enumerate([None, 2.0, 0.03])
        ],
        "seconds": {"training": 20.0},
    } | changes


def get_text(*pages):
    return " ".join(text.get_text() for page in pages for text in page.texts)


def test_write_report_pdf_draws_invalid_mathtext_without_latex(tmp_path):
    names, path = [INVALID_MATHTEXT, "b c*", "derived"], tmp_path / "report.pdf"
    with matplotlib.rc_context({"text.usetex": True}):
        write_report_pdf(make_report(names), make_chain(names), path)
    assert list(tmp_path.iterdir()) == [path]
    assert len(re.findall(rb"/Type /Page\b", path.read_bytes())) == 3


def test_report_pages_show_the_figures_and_the_points():
    names = ["a", "b", "derived"]
    first, *_, last = create_report_pages(make_report(names), make_chain(names))
    for expected in ("PASSED:", "a is uncertain.", "0.031 (95% interval: 0.02 to 0.06)", "0.40%"):
        assert expected in get_text(first)
    (violations,) = (line for line in first.axes[1].lines if line.get_label() == "over its limit")
    assert violations.get_xydata().tolist() == [[12.0, -1.5]]
    (panel,) = (
        axes
        for axes in last.axes
        if axes.lines[1:] and np.isfinite(axes.lines[0].get_xydata()).all()
    )
    assert panel.lines[1].get_xydata().tolist() == [[2, 2], [3, 3]]
    assert isinstance(panel.collections[0], ContourSet)


def test_report_pages_describe_a_run_that_failed_before_validation():
    nullable_keys = """loglike_error_std loglike_error_std_interval loglike_error_mean
        shift_bound_sigma reweighting"""
    report = make_report(["a"], passed=False, failures=["No calls are left."], points=[])
    report |= dict.fromkeys(nullable_keys.split())
    report |= {"likelihoods": {}, "derived_error_sigma": {}, "history": []}
    text = get_text(*create_report_pages(report, None))
    assert "PASSED" not in text
    for expected in ("FAILED:", "No calls are left.", "not measured", "No validation point"):
        assert expected in text


def test_report_pages_continue_long_lists_and_name_omitted_parameters():
    names = [f"p{index}" for index in range(60)]
    chain = make_chain(names[:12], row_count=5)
    chain.values[:, 1] = 0
    pages = create_report_pages(make_report(names, warnings=["A warning."] * 60), chain)
    text = get_text(*pages)
    assert (text.count("A warning."), text.count("+0.010 ± 0.020")) == (60, 60)
    assert "Omitted: p1, p11." in text
    for page in pages:
        assert all(0 < text.get_position()[1] < 1 for text in page.texts)
        assert all(axes.get_position().y0 > 0.05 for axes in page.axes)


@pytest.mark.parametrize("names", [["a"], ["a", "b"]])
def test_report_pages_accept_a_chain_of_one_sample(names):
    pages = create_report_pages(make_report(names), make_chain(names, row_count=1))
    assert f"Omitted: {', '.join(names)}." in get_text(*pages)
