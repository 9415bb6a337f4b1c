# The model that package/ emulates. Its likelihood only requests quantities.
theory:
  camb:
    extra_args: {lens_potential_accuracy: 0, lmax: 250}

likelihood:
  requests:
    external: "lambda _self: 0 * _self.provider.get_Omega_b(z=[0.5])[0]"
    requires:
      Cl: {tt: 30}
      Hubble: {z: [0.5, 1]}
      Omega_b: {z: [0.5]}

params:
  tau: {prior: [0.01, 0.1]}
  H0: {prior: [60, 80]}
  As: "lambda tau: 2e-9 * (1 + tau)"
  ombh2: 0.0224
  omch2: 0.12
  omegam: null
