"""Two checks of TPM's perturbations in EFTCAMB: the tachyon, and the non-linear correction.

EFTCAMB_PATH=/path/to/EFTCAMB python -m benchmarks.tpm_physics
"""

import os
from typing import Any

import numpy as np
from scipy.optimize import brentq

from tpm_stability import TPM, TPMCAMB
from tpm_stability.common.cli import print_lines
from tpm_stability.common.types import Array
from tpm_stability.theories.eft_splines import Numerics, build_eft_params
from tpm_stability.theories.halo_model import correct_nonlinear_model

_NUMERICS = Numerics(kinetic_floor=1e-7, spline_boost=1, turn_on_time=1e-7)
_COSMOLOGY = {"H0": 70.0, "ombh2": 0.0224, "omch2": 0.118, "mnu": 0.0}
# So late that c exceeds the floor, and the growth is slow enough for EFTCAMB to follow.
_LATE_TRANSITION = {"Log_aT": -1.3, "sig": 0.4, "c": -0.02}
_EARLY_TRANSITION = {"Log_aT": -7.5, "sig": 0.4, "c": -1e-6}
_MAX_K = 2.0  # in 1/Mpc
_REDSHIFTS = [2.0, 1.0, 0.0]


def measure_tachyon(camb: Any) -> None:
    """Print the scalar field's growth for M > 0, relative to that for the opposite sign."""
    solver = TPM({"extra_args": {"tachyon_stability": True}})

    def compute_sign(M: float) -> int:
        background, _ = solver.solve_background(_COSMOLOGY | _LATE_TRANSITION | {"M": M})
        return 1 if background.instability else -1

    def compute_amplitude(M: float) -> float:
        params = camb.set_params(**_COSMOLOGY)
        params = build_eft_params(camb, params, _LATE_TRANSITION | {"M": M}, _NUMERICS)
        a = np.geomspace(0.01, 0.5, 200)
        table = params.EFTCAMB.get_scale_evolution(camb.get_background(params), 1e-4, a)[1]
        return float(np.abs(table["pi"]).max())

    limit = brentq(compute_sign, 1e-8, 0.015)
    print_lines(f"The built-in solver rejects M > {limit:.2g} for {_LATE_TRANSITION}.")
    for M in limit * np.array([1 / 16, 1 / 4, 1, 2]):
        print_lines(
            f"  M = {M:.2g}: growth by e^{np.log(compute_amplitude(M) / compute_amplitude(-M)):.1f}"
        )


def compute_power(results: Any, k: Array) -> tuple[Array, Array]:
    """Return the linear matter power and its non-linear correction, with shape (redshift, k)."""
    linear, total = (
        results.get_matter_power_interpolator(flag, hubble_units=False, k_hunit=False).P(
            _REDSHIFTS[::-1], k
        )
        for flag in (False, True)
    )
    return linear, total / linear


def measure_nonlinear_error(camb: Any, M: float, version: str) -> list[Array]:
    """Compare the non-linear correction with that of the equivalent universe in GR.

    After an early transition and for c near 0, TPM is GR with every density divided by 1 + M. That
    universe is given a primordial spectrum for which the linear power spectra agree today.

    Returns
    -------
    list of numpy.ndarray
        The largest relative error at each redshift, in EFTCAMB as it is and with our correction.
    """
    k = np.geomspace(1e-4, 5, 600)
    settings = {"redshifts": _REDSHIFTS, "kmax": 5, "halofit_version": version, "WantCls": False}
    params = camb.set_params(**_COSMOLOGY, **settings, NonLinear="NonLinear_pk")
    results = camb.get_results(
        build_eft_params(camb, params, _EARLY_TRANSITION | {"M": M}, _NUMERICS)
    )
    linear, correction = compute_power(results, k)
    correct_nonlinear_model(results, 1 + M)
    results.power_spectra_from_transfer()
    corrections = [correction, compute_power(results, k)[1]]

    densities = {name: _COSMOLOGY[name] / (1 + M) for name in ("ombh2", "omch2")}
    params = camb.set_params(params, **_COSMOLOGY | densities, TCMB=2.7255 / (1 + M) ** 0.25)
    ratio = linear[0] / compute_power(camb.get_results(params), k)[0][0]
    table_k = np.geomspace(1e-7, 1e3, 2000)
    primordial = params.scalar_power(table_k) * np.interp(table_k, k, ratio)
    params.set_initial_power_table(table_k, primordial, effective_ns_for_nonlinear=0.96)
    expected = compute_power(camb.get_results(params), k)[1]
    return [np.abs(entry / expected - 1)[:, k <= _MAX_K].max(1) for entry in corrections]


def main() -> None:
    """Run both checks."""
    camb = TPMCAMB({"path": os.environ["EFTCAMB_PATH"]}).camb
    measure_tachyon(camb)
    print_lines("The largest error in the non-linear P(k) for k <= 2/Mpc, at z = 0, 1 and 2:")
    for M in (-0.05, -0.15):
        for version in ("mead2020", "takahashi"):
            before, after = (
                ", ".join(f"{error:.2%}" for error in errors)
                for errors in measure_nonlinear_error(camb, M, version)
            )
            print_lines(f"  M = {M}, {version}: {before} uncorrected; {after} corrected")


if __name__ == "__main__":
    main()
