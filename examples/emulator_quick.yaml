# LCDM near the measured cosmology, with every quantity, in a few minutes:
#   tpm-emulate generate examples/emulator_quick.yaml --workers 2
#   tpm-emulate train examples/emulator_quick.yaml
#   tpm-emulate validate examples/emulator_quick.yaml
network_name: quick
path: emulators/quick

emulated_code:
  name: camb
  inputs: [ombh2, omch2, As, ns, H0, tau]

samples:
  Ntraining: 400
  Nheld_back: 50
  parameters:
    ombh2: [0.0205, 0.024]
    omch2: [0.105, 0.135]
    logA: [2.9, 3.2]
    tau: [0.035, 0.085]
    ns: [0.93, 1.0]
    h: [0.62, 0.75]
    H0: "lambda h: 100 * h"
    As: "lambda logA: 1e-10 * np.exp(logA)"
