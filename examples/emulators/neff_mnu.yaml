# LCDM, with the effective number of neutrinos and the mass of one, in eV.
network_name: neff_mnu
path: emulators/neff_mnu

emulated_code:
  name: camb
  inputs: [ombh2, omch2, As, ns, H0, tau, nnu, mnu]

samples:
  Ntraining: 20000
  parameters:
    ombh2: [0.015, 0.03]
    omch2: [0.09, 0.15]
    logA: [2.5, 3.5]
    tau: [0.02, 0.2]
    ns: [0.85, 1.05]
    h: [0.4, 1.0]
    nnu: [1.5, 5.5]
    mnu: [0.0, 0.5]
    H0: "lambda h: 100 * h"
    As: "lambda logA: 1e-10 * np.exp(logA)"
