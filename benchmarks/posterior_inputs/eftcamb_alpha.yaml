# alpha_i = c_i Omega_DE for public EFTCAMB, with the settings and priors of its own Cobaya example.
theory:
  camb:
    path: /path/to/EFTCAMB
    ignore_obsolete: true
    requires: [RPHkineticity_ODE0, RPHbraiding_ODE0, RPHalphaM_ODE0]
    extra_args:
      dark_energy_model: EFTCAMB
      EFTflag: 2
      AltParEFTmodel: 1
      RPHwDE: 0
      RPHusealphaM: true
      RPHkineticitymodel_ODE: 2
      RPHbraidingmodel_ODE: 2
      RPHalphaMmodel_ODE: 2
      EFTCAMB_turn_on_time: 0.1
      EFTCAMB_stability_time: 0.1
      feedback_level: 0
      lens_potential_accuracy: 1
      num_massive_neutrinos: 1
      nnu: 3.044

likelihood: !defaults [blocks/planck_desi, blocks/lensing_union3]
params: !defaults [blocks/primordial, blocks/theta, blocks/standard, blocks/fixed_mnu, blocks/eft_alpha]
sampler: !defaults [blocks/short_mcmc]
output: chains/eftcamb_alpha
