"""Evaluations of TPMCAMB in a new process, since a process can import only one CAMB build."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from cobaya.model import get_model

REDSHIFTS = np.array([0.1, 0.5, 1, 3, 10, 100, 1100, 1e4, 1e5])
FIXED = {"ombh2": 0.0224, "omch2": 0.118, "tau": 0.055, "As": 2.1e-9, "ns": 0.965, "mnu": 0.06}
LINEAR_SETTINGS = {"lmax": 2500, "lens_potential_accuracy": 0, "nnu": 3.046}
SPECTRA = {"Cl": dict.fromkeys(("tt", "pp"), 2500)}
BACKGROUND = {"Hubble": {"z": REDSHIFTS}, "CAMBdata": None}


def call_in_subprocess(function, *arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def create_model(point, requirements, theory="tpm_stability.TPMCAMB", derived=(), **options):
    options = {"path": os.environ["EFTCAMB_PATH"], "stop_at_error": True} | options
    params = FIXED | {name: {"prior": [-100, 100]} for name in point} | dict.fromkeys(derived)
    model = get_model({"theory": {theory: options}, "likelihood": {"one": None}, "params": params})
    model.add_requirements(requirements)
    return model


def compute_spectra(point, **options):
    model = create_model(point, SPECTRA, **{"extra_args": LINEAR_SETTINGS} | options)
    assert model.loglike(point)[0] == 0
    return model.provider.get_Cl(ell_factor=True, units="muK2")


def compute_backgrounds(points):
    """Return H(z), CosmoMC's angle and the field's gradient term over H^2 at each point."""
    model, results = create_model(points[0], BACKGROUND), []
    for point in points:
        assert model.loglike(point)[0] == 0
        data = model.provider.get_CAMBdata()
        a = np.geomspace(1e-4, 0.9, 200)
        table = data.Params.EFTCAMB.get_eft_functions(data, a)[1]
        planck_mass, omega_prime = 1 + table["EFTOmegaV"], a * table["EFTOmegaP"]
        scale = a * np.sqrt(data.grhocrit / 3) / table["adotoa"]
        m, m_prime = scale * table["EFTGamma2V"], scale * a * table["EFTGamma2P"]
        gradient_term = 4 * planck_mass * table["EFTc"] / table["adotoa"] ** 2 + 3 * omega_prime**2
        gradient_term -= m**2 + 2 * (planck_mass * m_prime + m * (planck_mass - omega_prime))
        results.append(
            {
                "hubble": model.provider.get_Hubble(REDSHIFTS),
                "theta": data.cosmomc_theta(),
                "a": a,
                "gradient_term": gradient_term / planck_mass**2,
            }
        )
    return results


def compute_every_quantity(point):
    requirements = {
        "Cl": {"tt": 300, "pp": 300},
        "unlensed_Cl": {"tt": 300},
        "Pk_interpolator": {"z": [0, 0.5, 1, 2], "k_max": 0.3, "nonlinear": False},
        "sigma_R": {"z": [0], "R": [8.0, 10.0], "k_max": 0.3},
        "fsigma8": {"z": [0.5]},
        "angular_diameter_distance": {"z": [0.5]},
    }
    derived = ("H0", "sigma8", "rdrag", "omegam")
    settings = {"lens_potential_accuracy": 0, "EFTflag": 3, "DesignerEFTmodel": 3}
    model = create_model(point, requirements, derived=derived, extra_args=settings, requires="M")
    values, provider = model.logposterior(point).derived, model.provider
    return dict(zip(derived, values, strict=True)) | {
        "tt": provider.get_Cl(ell_factor=True)["tt"][220],
        "unlensed_tt": provider.get_unlensed_Cl(ell_factor=True)["tt"][220],
        "power": provider.get_Pk_interpolator(nonlinear=False).P(0, 0.1),
        "sigma_R": provider.get_sigma_R()[2][0, 0],
        "fsigma8": provider.get_fsigma8(0.5)[0],
        "distance": provider.get_angular_diameter_distance(0.5)[0],
    }


def compute_nonlinear_ratios(point):
    """Return P(k = 1/Mpc) by each route through CAMBdata, over that of Cobaya's getter."""
    request = {"z": [0, 0.3, 0.6, 1], "k_max": 1.5, "nonlinear": True}
    model = create_model(point, {"Pk_interpolator": request, "CAMBdata": None})
    assert model.loglike(point)[0] == 0
    data, h = model.provider.get_CAMBdata(), point["H0"] / 100

    def interpolate_power(results):
        return results.get_matter_power_interpolator(hubble_units=False, k_hunit=False).P(0, 1)

    powers = {"interpolator": interpolate_power(data)}
    powers["spectrum"] = data.get_matter_power_spectrum(1 / h, 1.1 / h, 3)[2][0, 0] / h**3
    data.power_spectra_from_transfer()
    powers["recomputed"] = interpolate_power(data)
    uncorrected = data.copy()
    uncorrected.power_spectra_from_transfer()
    powers["uncorrected"] = interpolate_power(uncorrected)
    return {
        name: power / model.provider.get_Pk_interpolator().P(0, 1) for name, power in powers.items()
    }


def find_instabilities(points):
    """Return the reason for each rejection, with an EFTCAMB that fails if it is called."""
    model = create_model(points[0], SPECTRA)
    model.theory["tpm_stability.TPMCAMB"].camb.set_params = None
    reasons = []
    for point in points:
        assert model.loglike(point)[0] == -np.inf
        reasons.append(model.theory["camb.transfers"].instability)
    return reasons


def describe_fault(point, fault):
    """Return the error when EFTCAMB's result is invalid."""
    theory_options = {"extra_args": {"lens_potential_accuracy": 0}}
    model = create_model(point, {"Cl": {"tt": 100}}, **theory_options)
    theory = model.theory["tpm_stability.TPMCAMB"]
    if fault == "hubble":
        original = theory.camb.CAMBdata.hubble_parameter
        theory.camb.CAMBdata.hubble_parameter = lambda data, z: 1.002 * original(data, z)
    else:
        spectra = {"total": np.full((101, 4), fault)}
        theory.collectors["Cl"] = theory.collectors["Cl"]._replace(method=lambda *_, **__: spectra)
    try:
        model.loglike(point)
    except ArithmeticError as error:
        return str(error)
    return ""
