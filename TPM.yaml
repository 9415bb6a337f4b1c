# An MCMC run of the Transitional Planck Mass model, and the input of its stability map.

theory:
  camb:
    # 'builtin' makes tpm_stability_map.py use this project's own TPM solver, a reconstruction
    # that has no spectra. To run this chain, do one of these:
    # - With public EFTCAMB: replace `camb:` by `tpm_stability.TPMCAMB:`, and set `path` to its
    #   directory. The map and the network stay valid. See docs/tpm.md.
    # - With the authors' own build: set `path` to its directory, then map and train again.
    path: builtin
    ignore_obsolete: true
    requires: [Log_aT, sig, M, c]
    extra_args:
      EFTflag: 3
      DesignerEFTmodel: 3
      EFT_ghost_stability: true
      EFT_gradient_stability: true
      num_massive_neutrinos: 1
      nnu: 3.046
      lens_potential_accuracy: 4

likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native: null
  act_dr6_lenslike.ACTDR6LensLike:
    variant: actplanck_baseline
    lens_only: false
  planck_2018_lowl.TT: null
  planck_2018_lowl.EE: null
  bao.desi_dr2.desi_bao_lrg1: null
  sn.desdovekie: null
  NN_fast_prior_TPM.NNFastPrior:
    python_path: .
    model_path: tpm_stability_model.pt
    scaler_path: tpm_scaler.pkl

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
    ref: {dist: norm, loc: -0.05, scale: 0.01}
    proposal: 0.01
    latex: \Omega_0
  c:
    prior: {min: -0.1, max: 0.01}
    ref: {dist: norm, loc: -0.02, scale: 0.005}
    proposal: 0.005
    latex: c_0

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
  H0:
    prior: {min: 40, max: 100}
    ref: {dist: norm, loc: 72.0, scale: 1.0}
    proposal: 1.0
    latex: H_0
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.003
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.001}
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

sampler:
  mcmc:
    drag: true
    oversample_power: 0.4
    covmat: auto
    Rminus1_stop: 0.01

output: chains/TPM
