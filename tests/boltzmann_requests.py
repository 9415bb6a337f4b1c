"""Components that read each kind of quantity from `camb` or `classy`."""

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.theory import Theory

REDSHIFTS = np.array([0.0, 0.3, 0.7, 1.0, 1.5])
WAVENUMBERS = np.geomspace(1e-3, 0.4, 30)
Z_PAIRS = [(0.3, 1.0), (0.7, 1.5)]
LMAX = 200
_REDSHIFT_FUNCTIONS = ("Hubble", "angular_diameter_distance", "comoving_radial_distance")
_REDSHIFT_FUNCTIONS += ("sigma8_z", "fsigma8", "Omega_nu_massive")


class HubbleConverter(Theory):
    """Supplies an input of the solver."""

    params = {"h_percent": None}

    def get_can_provide_params(self):
        return ["H0"]

    def calculate(self, state, want_derived=True, *, h_percent):
        state["derived"] = {"H0": h_percent}


class BiasedDistance(Theory):
    """Reads the solver, and has a nuisance parameter."""

    params = {"bias": None}

    def get_requirements(self):
        return {"angular_diameter_distance": {"z": [2.0]}}

    def calculate(self, state, want_derived=True, *, bias, **_):
        state["distance"] = bias * self.provider.get_angular_diameter_distance(2.0)

    def get_biased_distance(self):
        return self.current_state["distance"]


class LateRequest(Theory):
    def get_can_provide(self):
        return ["age_squared"]

    def must_provide(self, **_):
        return {"CAMBdata": None}


class EveryRequest(Likelihood):
    """Stores all that it reads in `values`, by a name that starts with the requirement."""

    variable_pairs = [["delta_tot", "delta_tot"], ["Weyl", "Weyl"]]
    reads_biased_distance = True

    def get_requirements(self):
        return {
            "Cl": dict.fromkeys(("tt", "te", "ee", "bb", "pp"), LMAX),
            "unlensed_Cl": {"tt": LMAX, "ee": LMAX},
            "Pk_interpolator": {
                "z": REDSHIFTS,
                "k_max": 0.5,
                "nonlinear": [False, True],
                "vars_pairs": self.variable_pairs,
            },
            "angular_diameter_distance_2": {"z_pairs": Z_PAIRS},
            **{name: {"z": REDSHIFTS} for name in _REDSHIFT_FUNCTIONS},
            "rdrag": None,
            **({"biased_distance": None} if self.reads_biased_distance else {}),
            # Cobaya's `classy` fails if another request follows this one.
            "sigma_R": {"z": REDSHIFTS, "R": [8, 12], "k_max": 0.5},
        }

    def logp(self, **_):
        provider = self.provider
        values = {
            name: getattr(provider, f"get_{name}")([1.0, 0.3]) for name in _REDSHIFT_FUNCTIONS
        }
        for options in ({}, {"ell_factor": True, "units": "muK2"}, {"units": "1"}):
            for requirement in ("Cl", "unlensed_Cl"):
                spectra = getattr(provider, f"get_{requirement}")(**options)
                values |= {f"{requirement} {key} {options}": v for key, v in spectra.items()}
        for pair in self.variable_pairs:
            for nonlinear in (False, True):
                power = provider.get_Pk_interpolator(pair, nonlinear)
                values[f"Pk {pair} {nonlinear}"] = power.P([0.1, 1.2], WAVENUMBERS)
        values["sigma_R"] = np.concatenate(provider.get_sigma_R(), axis=None)
        values["distance_2"] = provider.get_angular_diameter_distance_2(Z_PAIRS)
        if self.reads_biased_distance:
            values["biased_distance"] = provider.get_biased_distance()
        self.values = values | {"rdrag": provider.get_param("rdrag")}
        return 0.0
