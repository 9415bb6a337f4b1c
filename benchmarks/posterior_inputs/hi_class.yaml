# alpha_B = cB Omega_DE in hi_class, through Cobaya's CLASS wrapper.
theory:
  hi_classy.HiClassy:
    python_path: examples
    extra_args:
      gravity_model: propto_omega
      expansion_model: lcdm
      expansion_smg: 0.5
      Omega_Lambda: 0
      Omega_fld: 0
      Omega_smg: -1
      non_linear: none
      # Massless neutrinos, since CLASS takes several times as long with massive ones.
      N_ur: 3.044

likelihood: !defaults [blocks/planck_desi]

params:
  cB:
    prior: {min: -1, max: 3}
    ref: {dist: norm, loc: 0.5, scale: 0.1}
    proposal: 0.1
    latex: c_B
    drop: true
  # The order is cK, cB, cM, cT and the initial Planck mass.
  parameters_smg:
    value: "lambda cB: f'1., {cB}, 0., 0., 1.'"
    derived: false
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.001}
    proposal: 0.001
    latex: \log(10^{10} A_\mathrm{s})
    drop: true
  A_s:
    value: "lambda logA: 1e-10*np.exp(logA)"
    latex: A_\mathrm{s}
  n_s:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.002
    latex: n_\mathrm{s}
  H0:
    prior: {min: 20, max: 100}
    ref: {dist: norm, loc: 67, scale: 2}
    proposal: 2
    latex: H_0
  omega_b:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omega_cdm:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.001}
    proposal: 0.0005
    latex: \Omega_\mathrm{c} h^2
  tau_reio:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.003
    latex: \tau_\mathrm{reio}
  Omega_m:
    latex: \Omega_\mathrm{m}
  rs_drag:
    latex: r_\mathrm{drag}

sampler: !defaults [blocks/short_mcmc]
output: chains/hi_class
