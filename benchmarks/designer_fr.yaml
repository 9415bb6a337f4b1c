# Designer f(R) with a fixed acoustic angle. Its background takes about 0.2 s for each trial H0.
theory:
  camb:
    path: /path/to/EFTCAMB
    ignore_obsolete: true
    requires: [EFTw0, EFTwa, EFTB0]
    extra_args: {dark_energy_model: EFTCAMB, EFTflag: 3, DesignerEFTmodel: 1, EFTwDE: 2}

params:
  EFTw0: {prior: {min: -1.3, max: -0.7}}
  EFTwa: {prior: {min: -0.5, max: 1}}
  EFTB0: {prior: {min: -2, max: 1}}
  cosmomc_theta: 0.01041
  ombh2: 0.0224
  omch2: 0.12
