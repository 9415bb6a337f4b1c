"""A likelihood of simulated CMB band powers, with noise similar to Planck's and no data files."""

from typing import Any

import camb
import numpy as np
from cobaya.likelihood import Likelihood

FIDUCIAL_PARAMS = {
    "ombh2": 0.0224,
    "omch2": 0.12,
    "cosmomc_theta": 0.010409,
    "tau": 0.055,
    "As": 2.1e-9,
    "ns": 0.965,
}
# Bins of 4 multipoles resolve the reionization peak, and bins of 30 the acoustic peaks.
BIN_EDGES = np.r_[2:30:4, 30:2011:30]
MAX_MULTIPOLE = int(BIN_EDGES[-1]) - 1
SPECTRA = ("tt", "te", "ee")
ARCMINUTE = np.pi / (180 * 60)


class SimulatedCMB(Likelihood):
    """A Gaussian likelihood of binned TT, TE and EE spectra, simulated at `FIDUCIAL_PARAMS`.

    The theory's spectra are divided by the square of the nuisance parameter `calibration`.

    Parameters
    ----------
    seed : int
        The seed of the noise realization.
    sky_fraction : float
        The observed fraction of the sky.
    beam_fwhm : float
        The beam's full width at half maximum, in arcmin.
    temperature_noise, polarization_noise : float
        The white noise levels, in muK arcmin.
    """

    seed: int = 1
    sky_fraction: float = 0.6
    beam_fwhm: float = 7.0
    temperature_noise: float = 33.0
    polarization_noise: float = 70.0
    params = {"calibration": None}
    speed = 5000

    def initialize(self) -> None:
        """Compute the fiducial spectra with CAMB, and draw the data from their covariance."""
        settings = camb.set_params(lmax=MAX_MULTIPOLE, lens_potential_accuracy=0, **FIDUCIAL_PARAMS)
        spectra = camb.get_results(settings).get_total_cls(MAX_MULTIPOLE, CMB_unit="muK")
        tt, ee, _, te = spectra.T
        cholesky_factors = np.linalg.cholesky(self._compute_covariances(tt, te, ee))
        self._whitening = np.linalg.inv(cholesky_factors)
        noise = np.random.default_rng(self.seed).standard_normal((len(BIN_EDGES) - 1, len(SPECTRA)))
        self._data = _bin_spectra([tt, te, ee]) + np.matvec(cholesky_factors, noise)

    def get_requirements(self) -> dict[str, Any]:
        """Return the quantities that the theory must provide."""
        return {"Cl": dict.fromkeys(SPECTRA, MAX_MULTIPOLE)}

    def logp(self, **params: Any) -> float:
        """Return the log-likelihood of the theory's current point, without its normalization."""
        spectra = self.provider.get_Cl(ell_factor=True, units="muK2")
        band_powers = _bin_spectra([spectra[name] for name in SPECTRA]) / params["calibration"] ** 2
        residuals = np.matvec(self._whitening, band_powers - self._data)
        return -0.5 * float(np.vdot(residuals, residuals))

    def _compute_covariances(self, tt: np.ndarray, te: np.ndarray, ee: np.ndarray) -> np.ndarray:
        """Return each bin's covariance of TT, TE and EE, of shape (bins, 3, 3)."""
        ell = np.arange(MAX_MULTIPOLE + 1)
        beam_variance = (self.beam_fwhm * ARCMINUTE) ** 2 / (8 * np.log(2))
        noise = ell * (ell + 1) / (2 * np.pi) * np.exp(ell * (ell + 1) * beam_variance)
        tt = tt + noise * (self.temperature_noise * ARCMINUTE) ** 2
        ee = ee + noise * (self.polarization_noise * ARCMINUTE) ** 2
        products = [
            [tt * tt, tt * te, te * te],
            [tt * te, (tt * ee + te * te) / 2, te * ee],
            [te * te, te * ee, ee * ee],
        ]
        covariances = 2 * np.array(products) / ((2 * ell + 1) * self.sky_fraction)
        binned = _bin_spectra(list(covariances.reshape(9, -1))).reshape(-1, 3, 3)
        return binned / np.diff(BIN_EDGES)[:, None, None]


def _bin_spectra(spectra: list[np.ndarray]) -> np.ndarray:
    """Average spectra that start at multipole 0 in each bin, to shape (bins, len(spectra))."""
    table = np.array([spectrum[: MAX_MULTIPOLE + 1] for spectrum in spectra])
    return (np.add.reduceat(table, BIN_EDGES[:-1], axis=1) / np.diff(BIN_EDGES)).T
