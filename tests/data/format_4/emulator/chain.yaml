# The model that package/ emulates.
theory:
  tpm_stability.TPMCAMB:
    path: EFTCAMB

likelihood:
  sound_horizon:
    external: "lambda _self: -0.5 * (_self.provider.get_param('rdrag') - 145)**2"
    requires: {rdrag: null}

params:
  Log_aT: {prior: [-6, -3.5], ref: [-5, 0.2], proposal: 0.2}
  sig: {prior: [0.4, 3], ref: [1, 0.1], proposal: 0.1}
  M: {prior: [-0.1, 0], ref: [-0.03, 0.005], proposal: 0.005}
  c: -0.01
  H0: 70
  ombh2: 0.0224
  omch2: 0.118

sampler:
  mcmc: {max_samples: 400, seed: 1}

output: chain
