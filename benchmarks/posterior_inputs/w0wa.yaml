# Evolving dark energy, the neutrino mass and Neff. The ref is the cosmo-generator's, near LCDM.
theory:
  camb:
    extra_args:
      lens_potential_accuracy: 1
      num_massive_neutrinos: 3
      dark_energy_model: ppf
      theta_H0_range: [20, 100]

likelihood: !defaults [blocks/planck_desi]
params: !defaults [blocks/primordial, blocks/theta, blocks/standard, blocks/w0wa_neutrinos]
sampler: !defaults [blocks/short_mcmc]
output: chains/w0wa
