# LCDM with one 0.06 eV neutrino. With no `networks` block, every quantity is emulated.
network_name: lcdm
path: emulators/lcdm

emulated_code:
  name: camb
  inputs: [ombh2, omch2, As, ns, H0, tau]

samples:
  Ntraining: 10000
  Nheld_back: 1000
  parameters:
    ombh2: [0.015, 0.03]
    omch2: [0.09, 0.15]
    logA: [2.5, 3.5]
    tau: [0.02, 0.2]
    ns: [0.85, 1.05]
    h: [0.4, 1.0]
    H0: "lambda h: 100 * h"
    As: "lambda logA: 1e-10 * np.exp(logA)"
