# LambdaCDM on stock CAMB and simulated CMB data, with nothing to download. It is an ordinary
# Cobaya input. From the project's directory:
#   tpm-emulate run examples/simulated_cmb.yaml
theory:
  camb:
    extra_args:
      lens_potential_accuracy: 0  # linear lensing, as in the simulated data

likelihood:
  simulated_cmb.SimulatedCMB:
    python_path: examples

params:
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.001}
    proposal: 0.0005
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.0409, scale: 0.0004}
    proposal: 0.0002
    drop: true
    latex: 100\theta_\mathrm{MC}
  cosmomc_theta:
    value: "lambda theta_MC_100: 1e-2 * theta_MC_100"
    derived: false
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.005}
    proposal: 0.002
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.045, scale: 0.01}
    proposal: 0.003
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
    derived: false
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.002
    latex: n_\mathrm{s}
  calibration:
    prior: {dist: norm, loc: 1, scale: 0.0025}
    proposal: 0.001
    latex: y_\mathrm{cal}
  H0:
    latex: H_0
  omegam:
    latex: \Omega_\mathrm{m}
  rdrag:
    latex: r_\mathrm{drag}

sampler:
  mcmc:
    seed: 1
    Rminus1_stop: 0.1
    Rminus1_cl_stop: 0.3
    # Measured speeds would make the seeded chain vary between runs.
    measure_speeds: false
    oversample_power: 0

output: chains/simulated_cmb
