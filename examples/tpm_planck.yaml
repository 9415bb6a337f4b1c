# TPM with Planck, DESI DR2 and DES-Dovekie, on public EFTCAMB. docs/tpm.md has the recipe:
#   tpm-emulate run examples/tpm_planck.yaml

theory:
  tpm_stability.TPMCAMB:
    path: EFTCAMB  # the directory of your compiled build
    extra_args:
      num_massive_neutrinos: 1
      nnu: 3.046
      lens_potential_accuracy: 1
      # This lowers CAMB's numerical noise in ln L from 0.05 to under 0.01.
      Transfer.high_precision: true

likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.EE:
  planck_2018_lensing.native:
  bao.desi_dr2:
  sn.desdovekie:

params:
  Log_aT:
    prior: {min: -7.5, max: -3.5}
    ref: {dist: norm, loc: -5.3, scale: 0.2}
    proposal: 0.2
    latex: \log_{10} a_T
  sig:
    prior: {min: 0.4, max: 3.0}
    ref: {dist: norm, loc: 1.0, scale: 0.1}
    proposal: 0.1
    latex: \sigma
  M:
    prior: {min: -0.15, max: 0.015}
    ref: {dist: norm, loc: -0.03, scale: 0.005}
    proposal: 0.005
    latex: \Omega_0
  c:
    prior: {min: -0.1, max: 0.01}
    ref: {dist: norm, loc: -0.02, scale: 0.005}
    proposal: 0.005
    latex: c_0

  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.0411, scale: 0.0004}
    proposal: 0.0002
    drop: true
    latex: 100\theta_\mathrm{MC}
  cosmomc_theta:
    value: "lambda theta_MC_100: 1e-2 * theta_MC_100"
    derived: false
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.118, scale: 0.001}
    proposal: 0.001
    latex: \Omega_\mathrm{c} h^2
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.003
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.01}
    proposal: 0.001
    drop: true
    latex: \ln(10^{10} A_\mathrm{s})
  As:
    value: "lambda logA: 1e-10 * np.exp(logA)"
    latex: A_\mathrm{s}
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.002
    latex: n_\mathrm{s}
  mnu: 0.06

  H0:
    min: 40
    max: 100
    latex: H_0
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8
  rdrag:
    latex: r_\mathrm{drag}

sampler:
  mcmc:
    Rminus1_stop: 0.01

output: chains/tpm_planck
