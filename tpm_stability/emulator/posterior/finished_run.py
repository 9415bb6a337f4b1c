"""Recognition of the verified chain that an earlier run wrote from the same input."""

from pathlib import Path
from typing import Any

from tpm_stability.cobaya_adapter.chain_input import Info, read_yaml
from tpm_stability.common.errors import UserError
from tpm_stability.common.settings import diff_settings, format_differences, normalize_value
from tpm_stability.emulator.posterior.chain_info import EMULATOR_NAME, build_emulated_info
from tpm_stability.emulator.posterior.output_paths import OutputPaths
from tpm_stability.emulator.posterior.report import PosteriorResult
from tpm_stability.emulator.posterior_predictor import describe_components
from tpm_stability.storage.safe_load import load_json, open_input_file
from tpm_stability.storage.structure import require_structure

_REPORT_SCHEMA = {
    "passed": bool,
    "tolerance": float,
    "solver_call_count": int,
    "loglike_error_std": object,
    "loglike_error_std_interval": object,
}
# `prepare_sampler_input` replaces these options.
_REPLACED_KEYS = ("ref", "covmat", "covmat_params")


def read_finished_result(
    info: Info, paths: OutputPaths, tolerance: float
) -> PosteriorResult | None:
    """Return the result of an earlier run, if this one would only repeat it.

    Parameters
    ----------
    info : dict
        The user's input.
    paths : OutputPaths
        The files of the chain at its `output`.
    tolerance : float
        The limit on the standard deviation of the error in ln L.

    Returns
    -------
    PosteriorResult or None
        None unless the chain has the model and the sampler of `info`, and a report that passed with
        at most `tolerance`.
    """
    input_paths = (Path(f"{paths.prefix}{infix}.input.yaml") for infix in ("", ".minimize"))
    input_path = next(filter(Path.exists, input_paths), None)
    # The staging directory is removed once all files of the chain have been moved.
    if not (input_path and paths.report.exists()) or paths.staging_directory.exists():
        return None
    with open_input_file(paths.report, "report", "Run 'tpm-emulate verify'.") as file:
        report = load_json(file)
        require_structure(report, _REPORT_SCHEMA)
    stored = read_yaml(input_path)
    solver = ((stored.get("theory") or {}).get(EMULATOR_NAME) or {}).get("solver")
    if not (solver and report["passed"] and report["tolerance"] <= tolerance):
        return None
    try:
        current = build_emulated_info(info, list(solver), paths.package)
    except KeyError:  # the input no longer has one of these theories
        return None
    if differences := diff_settings(_describe_input(stored), _describe_input(current)):
        description = format_differences(differences[:3], "that chain", "this input")
        raise UserError(
            f"{paths.prefix} is a finished chain with another input: {description}. A chain is "
            "never overwritten or extended. Choose another 'output' in the same directory, which "
            "reuses the solver results that still apply."
        )
    return PosteriorResult(paths.prefix, paths.report, report)


def _describe_input(info: Info) -> dict[str, Any]:
    theories = dict(info["theory"])
    theories |= theories.pop(EMULATOR_NAME)["solver"]
    blocks = {
        key: {
            name: {k: v for k, v in entry.items() if k not in _REPLACED_KEYS}
            if isinstance(entry, dict)
            else entry or {}
            for name, entry in info[key].items()
        }
        for key in ("params", "sampler")
    }
    return dict(normalize_value(blocks | {"prior": info.get("prior") or {}})) | {
        "theory": describe_components(theories),
        "likelihood": describe_components(info["likelihood"]),
    }
