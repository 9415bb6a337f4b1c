# The matter power spectrum of LCDM, with HMCode-2020's baryonic feedback.
network_name: feedback
path: emulators/feedback

emulated_code:
  name: camb
  inputs: [ombh2, omch2, As, ns, H0, tau, HMCode_logT_AGN]
  extra_args:
    halofit_version: mead2020_feedback

samples:
  Ntraining: 5000
  parameters:
    ombh2: [0.015, 0.03]
    omch2: [0.09, 0.15]
    logA: [2.5, 3.5]
    tau: [0.02, 0.2]
    ns: [0.85, 1.05]
    h: [0.4, 1.0]
    HMCode_logT_AGN: [7.3, 8.3]
    z: [0, 5]
    H0: "lambda h: 100 * h"
    As: "lambda logA: 1e-10 * np.exp(logA)"
    sigma8: null
    omegam: null

networks:
  - quantity: Pk/lin
    inputs: [ombh2, omch2, logA, ns, h, z]
    modes: {label: k, range: [1.0e-4, 50]}
  - quantity: Pk/nlboost
    type: PCAplusNN
    log: true
    modes: {label: k, range: [1.0e-4, 50]}
    n_traits: {n_hidden: [128, 128]}
    p_traits: {n_pcas: 96, n_batches: 4}
    training:
      validation_split: 0.1
      learning_rates: [3.0e-3, 5.0e-4, 1.0e-4]
      batch_sizes: [128, 256, 512]
      gradient_accumulation_steps: [1, 1, 2]
      patience_values: [20, 20, 20]
      max_epochs: [200, 200, 200]
  - quantity: Hubble
  - quantity: angular_diameter_distance
  - quantity: comoving_radial_distance
  - quantity: sigma8
  - quantity: derived
