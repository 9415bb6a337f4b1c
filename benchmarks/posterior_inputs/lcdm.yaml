# LCDM against Planck and DESI, with the priors, ref and proposal of Cobaya's cosmo-generator.
theory:
  camb:
    extra_args:
      lens_potential_accuracy: 1
      num_massive_neutrinos: 1
      nnu: 3.044
      theta_H0_range: [20, 100]

likelihood: !defaults [blocks/planck_desi]
params: !defaults [blocks/primordial, blocks/theta, blocks/standard, blocks/fixed_mnu]
sampler: !defaults [blocks/mcmc]
output: chains/lcdm
