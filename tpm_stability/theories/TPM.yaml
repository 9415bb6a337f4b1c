# The built-in solver of the Transitional Planck Mass model: background and stability only.
# It is a reconstruction from the model's published properties, not its authors' code.
#
# Inputs: Log_aT, sig, M, c, ombh2, omch2, and H0 or cosmomc_theta; mnu, nnu and TCMB are optional.
# tau, As and ns are accepted and have no effect.
# Provides: Hubble, angular_diameter_distance, comoving_radial_distance, H0 and omegam.
# For CMB spectra, use tpm_stability.TPMCAMB.

# Settings, under EFTCAMB's names. One that this solver does not implement is an error.
#   EFT_ghost_stability: true
#   EFT_gradient_stability: true
#   tachyon_stability: false        # if true, reject a field that grows by over e^10
#   theta_H0_range: [10, 100]
#   EFTCAMB_stability_time: 1e-10   # the earliest scale factor checked
#   mnu: 0.06                       # eV
#   nnu: 3.046
#   num_massive_neutrinos: 1        # of equal mass
#   TCMB: 2.7255
extra_args:

# Evaluations per second, until a sampler measures it.
speed: 8000
