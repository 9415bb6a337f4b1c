"""Emulators of CAMB and EFTCAMB. No other subpackage depends on this one."""

from typing import TYPE_CHECKING

from tpm_stability.common.exports import make_lazy_exports

if TYPE_CHECKING:
    from tpm_stability.emulator.cobaya_theory import Emulator
    from tpm_stability.emulator.loaded_emulator import LoadedEmulator, load_emulator
    from tpm_stability.emulator.posterior.dry_run import CostEstimate
    from tpm_stability.emulator.posterior.report import PosteriorResult
    from tpm_stability.emulator.posterior.run import estimate_run_cost, run_chain
    from tpm_stability.emulator.posterior.verify import verify_chain
    from tpm_stability.emulator.prescription.generate import generate_samples
    from tpm_stability.emulator.prescription.plots import plot_errors, plot_scree
    from tpm_stability.emulator.prescription.results import (
        GenerationResult,
        TrainingResult,
        ValidationResult,
    )
    from tpm_stability.emulator.prescription.train import train_emulator
    from tpm_stability.emulator.prescription.validate import validate_emulator
else:
    # Each name is imported on first use, so that prediction needs NumPy alone.
    __getattr__, __dir__ = make_lazy_exports(
        __name__,
        {
            "CostEstimate": ".posterior.dry_run",
            "PosteriorResult": ".posterior.report",
            "estimate_run_cost": ".posterior.run",
            "run_chain": ".posterior.run",
            "verify_chain": ".posterior.verify",
            "Emulator": ".cobaya_theory",
            "GenerationResult": ".prescription.results",
            "LoadedEmulator": ".loaded_emulator",
            "TrainingResult": ".prescription.results",
            "ValidationResult": ".prescription.results",
            "generate_samples": ".prescription.generate",
            "load_emulator": ".loaded_emulator",
            "plot_errors": ".prescription.plots",
            "plot_scree": ".prescription.plots",
            "train_emulator": ".prescription.train",
            "validate_emulator": ".prescription.validate",
        },
    )

__all__ = [
    "CostEstimate",
    "Emulator",
    "GenerationResult",
    "LoadedEmulator",
    "PosteriorResult",
    "TrainingResult",
    "ValidationResult",
    "estimate_run_cost",
    "generate_samples",
    "load_emulator",
    "plot_errors",
    "plot_scree",
    "run_chain",
    "train_emulator",
    "validate_emulator",
    "verify_chain",
]
