# LCDM against ACT DR6 lite, which requests spectra to l = 9,001. It needs ACT's act_dr6_cmbonly.
theory:
  camb:
    extra_args:
      lens_potential_accuracy: 8
      min_l_logl_sampling: 6000
      num_massive_neutrinos: 1
      nnu: 3.044
      theta_H0_range: [20, 100]

likelihood:
  act_dr6_cmbonly.ACTDR6CMBonly:
  planck_2018_lowl.EE:

prior:
  calibration: "lambda A_act: stats.norm.logpdf(A_act, loc=1, scale=0.003)"

params: !defaults [blocks/primordial, blocks/theta, blocks/standard, blocks/fixed_mnu]
sampler: !defaults [blocks/short_mcmc]
output: chains/act
