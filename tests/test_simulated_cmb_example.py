from cobaya.model import get_model
from helpers import load_example

BAND_POWER_COUNT = 219
FIDUCIAL_POINT = {
    "ombh2": 0.0224,
    "omch2": 0.12,
    "theta_MC_100": 1.0409,
    "tau": 0.055,
    "logA": 3.04452,
    "ns": 0.965,
    "calibration": 1.0,
}


def test_simulated_cmb_fits_its_fiducial_model_and_rejects_another():
    with get_model(load_example("examples/simulated_cmb.yaml")) as model:
        chi2, miscalibrated_chi2 = (
            -2 * model.loglike(FIDUCIAL_POINT | {"calibration": value}, return_derived=False)
            for value in (1.0, 1.01)
        )
    assert abs(chi2 - BAND_POWER_COUNT) < 3 * (2 * BAND_POWER_COUNT) ** 0.5
    assert miscalibrated_chi2 > chi2 + 100
