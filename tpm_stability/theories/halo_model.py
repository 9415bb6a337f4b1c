"""The cosmology that CAMB's non-linear models need after a shift of the Planck mass.

HMcode and Halofit assume general relativity, and read the densities as they are. After the
transition, TPM is general relativity with each density divided by 1 + Omega, plus a dark energy.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

_NONLINEAR_METHODS = (
    "power_spectra_from_transfer",
    "get_linear_matter_power_spectrum",
    "get_matter_power_spectrum",
)
_DENSITY_NAMES = ("ombh2", "omch2", "omnuh2")
_FIT_SCALE_FACTORS = np.linspace(0.5, 1, 11)


def correct_nonlinear_model(results: Any, planck_mass: float) -> None:
    """Make the methods of `results` give that cosmology to the non-linear model.

    Parameters
    ----------
    results : camb.results.CAMBdata
        Transfer functions of TPM. A copy of it needs its own call.
    planck_mass : float
        1 + Omega today.
    """
    # A reference cycle would keep the transfer functions in memory until a garbage collection.
    reference = weakref.ref(results)
    for name in _NONLINEAR_METHODS:
        setattr(results, name, partial(_call_corrected_method, reference, name, planck_mass))


def _call_corrected_method(
    reference: Callable[[], Any], name: str, planck_mass: float, *arguments: Any, **options: Any
) -> Any:
    results = reference()
    method, params = partial(getattr(type(results), name), results), results.Params
    has_new_params = any(type(value) is type(params) for value in (*arguments, *options.values()))
    # The flag is off in a call from another of these methods.
    if has_new_params or not params.EFTCAMB.EFTflag:
        return method(*arguments, **options)
    with _use_equivalent_cosmology(results, planck_mass):
        value = method(*arguments, **options)
        if name == _NONLINEAR_METHODS[0] and params.NonLinear in ("NonLinear_pk", "NonLinear_both"):
            # CAMB caches the correction. Cobaya reads it with an unbound method.
            results.get_nonlinear_matter_power_spectrum()
    return value


@contextmanager
def _use_equivalent_cosmology(results: Any, planck_mass: float) -> Iterator[None]:
    """Change the fields that the non-linear models read. The background is invalid meanwhile."""
    params, a = results.Params, _FIT_SCALE_FACTORS
    densities = results.get_background_densities(a)
    fluid_density = (densities["tot"] - densities["de"]) / planck_mass
    dark_energy = (densities["tot"] - fluid_density) / a**4 / results.grhocrit
    w0, wa = -1.0, 0.0
    if dark_energy.min() > 0:
        # The logarithm of the density is linear in the parameters of w = w0 + wa (1 - a).
        design = -3 * np.column_stack([np.log(a), np.log(a) + 1 - a])
        w0, wa = np.linalg.lstsq(design, np.log(dark_energy / dark_energy[-1] * a**3))[0]
    changes = [(params, name, getattr(params, name) / planck_mass) for name in _DENSITY_NAMES]
    changes += [(params.DarkEnergy, "w", w0), (params.DarkEnergy, "wa", wa)]
    changes += [(results, "omega_de", dark_energy[-1]), (params.EFTCAMB, "EFTflag", 0)]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _ in changes]
    try:
        for change in changes:
            setattr(*change)
        yield
    finally:
        for original in originals:
            setattr(*original)
