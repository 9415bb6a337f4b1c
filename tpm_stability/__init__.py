"""Map where a modified-gravity model is stable, and veto unstable proposals in Cobaya."""

from typing import TYPE_CHECKING

from tpm_stability.common.exports import make_lazy_exports

__version__ = "1.4.0"

if TYPE_CHECKING:
    from tpm_stability.common.errors import UserError
    from tpm_stability.parallel.workers import Workers
    from tpm_stability.stability.map import StabilityMap
    from tpm_stability.stability.map_file import load_map
    from tpm_stability.stability.mapping.build import build_map
    from tpm_stability.stability.mapping.cost import CostEstimate, estimate_map_cost
    from tpm_stability.stability.plots.heatmap import plot_heatmap
    from tpm_stability.stability.plots.scatter import plot_scatter
    from tpm_stability.stability.plots.training import plot_training
    from tpm_stability.stability.plots.veto import plot_slices, plot_veto
    from tpm_stability.stability.verdicts import Verdict
    from tpm_stability.stability.veto.audit import AuditResult, audit_vetoes
    from tpm_stability.stability.veto.model_file import load_veto
    from tpm_stability.stability.veto.network import Veto
    from tpm_stability.stability.veto.training import train_veto
    from tpm_stability.stability.veto.training_result import TrainingResult
    from tpm_stability.theories.tpm import TPM
    from tpm_stability.theories.tpm_camb import TPMCAMB
else:
    # Each name is imported on first use, so that workers and --help start quickly.
    __getattr__, __dir__ = make_lazy_exports(
        __name__,
        {
            "AuditResult": ".stability.veto.audit",
            "CostEstimate": ".stability.mapping.cost",
            "StabilityMap": ".stability.map",
            "TPM": ".theories.tpm",
            "TPMCAMB": ".theories.tpm_camb",
            "TrainingResult": ".stability.veto.training_result",
            "UserError": ".common.errors",
            "Verdict": ".stability.verdicts",
            "Veto": ".stability.veto.network",
            "Workers": ".parallel.workers",
            "audit_vetoes": ".stability.veto.audit",
            "build_map": ".stability.mapping.build",
            "estimate_map_cost": ".stability.mapping.cost",
            "load_map": ".stability.map_file",
            "load_veto": ".stability.veto.model_file",
            "plot_heatmap": ".stability.plots.heatmap",
            "plot_scatter": ".stability.plots.scatter",
            "plot_slices": ".stability.plots.veto",
            "plot_training": ".stability.plots.training",
            "plot_veto": ".stability.plots.veto",
            "train_veto": ".stability.veto.training",
        },
    )

__all__ = [
    "TPM",
    "TPMCAMB",
    "AuditResult",
    "CostEstimate",
    "StabilityMap",
    "TrainingResult",
    "UserError",
    "Verdict",
    "Veto",
    "Workers",
    "audit_vetoes",
    "build_map",
    "estimate_map_cost",
    "load_map",
    "load_veto",
    "plot_heatmap",
    "plot_scatter",
    "plot_slices",
    "plot_training",
    "plot_veto",
    "train_veto",
]
