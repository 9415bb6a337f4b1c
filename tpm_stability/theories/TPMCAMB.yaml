# The Transitional Planck Mass model with CMB spectra, computed by unmodified public EFTCAMB.
# It is a reconstruction from the model's published properties, not its authors' code.
#
# Inputs: Log_aT, sig, M, c, and those of camb, with H0 or cosmomc_theta.
# Provides: all that camb provides.
# An unstable point is rejected by the built-in solver, before EFTCAMB is called.

# The directory of a compiled EFTCAMB that is based on CAMB 2.0.5 or later.
path:

# CAMB's settings, as for camb, and those of tpm_stability.TPM. The default of nnu is 3.046.
#   EFTCAMB_turn_on_time: 1e-7   # may be as early as 2e-8
extra_args:

# The multiple of the matter density that is added to the scalar field's kinetic term, from 1e-8 to
# 1e-6. It keeps numerical noise from making the field unstable.
kinetic_floor: 1.0e-7

# A factor, from 1 to 2, on the number of nodes that describe the model to EFTCAMB.
spline_boost: 1

# Evaluations per second, until a sampler measures it.
speed: 0.1
