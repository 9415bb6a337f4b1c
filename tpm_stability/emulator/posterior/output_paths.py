"""The files that a run writes beside its chain."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class OutputPaths:
    """The paths that start with a chain's output prefix.

    Attributes
    ----------
    prefix : pathlib.Path
        The `output` of the Cobaya input.
    """

    prefix: Path

    @property
    def report(self) -> Path:
        """The validation report, as JSON. The PDF has the same stem."""
        return Path(f"{self.prefix}.validation.json")

    @property
    def package(self) -> Path:
        """The directory of the emulator's package."""
        return Path(f"{self.prefix}.emulator")

    @property
    def covariance(self) -> Path:
        """The posterior's covariance, as a proposal for Cobaya."""
        return self.package / "proposal.covmat"

    @property
    def emulated_input(self) -> Path:
        """The input with which ``cobaya-run`` uses the emulator."""
        return Path(f"{self.prefix}.emulator.yaml")

    @property
    def staging_directory(self) -> Path:
        """Holds the chain until it is verified."""
        return Path(f"{self.prefix}.unverified")

    @property
    def staged_prefix(self) -> Path:
        """The output prefix of the chain in `staging_directory`."""
        return self.staging_directory / self.prefix.name
