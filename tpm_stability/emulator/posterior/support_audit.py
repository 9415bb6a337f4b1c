"""A measurement of the weight that a finished chain has on points that the theory rejects."""

from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from tpm_stability.common.types import Array
from tpm_stability.emulator.posterior.solver import Solver

MAX_REJECTED_WEIGHT = 0.005
# With no rejection among this many draws, the weight is below the limit at 95% confidence.
_BATCH_SIZE = 600
_MAX_BATCH_COUNT = 6


class SupportAudit(NamedTuple):
    """Verdicts of the theory at random points of a posterior.

    Attributes
    ----------
    checked_count, rejected_count : int
        The numbers of points, and of those that the theory rejected.
    """

    checked_count: int
    rejected_count: int

    @property
    def rejected_weight(self) -> float:
        """The estimate of the weight on rejected points."""
        return self.rejected_count / max(self.checked_count, 1)

    @property
    def rejected_weight_bound(self) -> float:
        """Its one-sided Clopper-Pearson bound at 95% confidence."""
        accepted_count = self.checked_count - self.rejected_count
        return (
            float(beta.ppf(0.95, self.rejected_count + 1, accepted_count))
            if accepted_count
            else 1.0
        )


def audit_support(solver: Solver, points: Array, rng: np.random.Generator) -> SupportAudit:
    """Run the background check at random points, until the weight is known well enough.

    Parameters
    ----------
    solver : Solver
        The real model, which must have a check.
    points : numpy.ndarray
        Shape (n, D): points of the chain, with equal weights.
    rng : numpy.random.Generator
        Draws the points.

    Returns
    -------
    SupportAudit
        The counts.
    """
    audit = SupportAudit(0, 0)
    for _ in range(_MAX_BATCH_COUNT):
        drawn = points[rng.integers(len(points), size=_BATCH_SIZE)]
        rejected_count = audit.rejected_count + int(np.sum(~solver.check_points(drawn)))
        audit = SupportAudit(audit.checked_count + _BATCH_SIZE, rejected_count)
        is_too_high = audit.rejected_weight > 2 * MAX_REJECTED_WEIGHT
        if is_too_high or audit.rejected_weight_bound < MAX_REJECTED_WEIGHT:
            break
    return audit
