# A Planck mass that is linear in the scale factor, on a wCDM background, for public EFTCAMB.
theory:
  camb:
    path: /path/to/EFTCAMB
    ignore_obsolete: true
    requires: [EFTOmega0, EFTw0]
    extra_args:
      dark_energy_model: EFTCAMB
      EFTflag: 1
      PureEFTmodel: 1
      PureEFTmodelOmega: 2
      EFTwDE: 1
      PureEFTHorndeski: true
      EFTCAMB_stability_time: 1.0e-3
      feedback_level: 0
      lens_potential_accuracy: 1
      num_massive_neutrinos: 1
      nnu: 3.044

likelihood: !defaults [blocks/planck_desi]
params: !defaults [blocks/primordial, blocks/standard, blocks/fixed_mnu, blocks/eft_omega]
sampler: !defaults [blocks/short_mcmc]
output: chains/eftcamb_omega
