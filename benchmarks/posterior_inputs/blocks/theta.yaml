theta_MC_100:
  prior: {min: 0.5, max: 10}
  ref: {dist: norm, loc: 1.04109, scale: 0.0004}
  proposal: 0.0002
  latex: 100\theta_\mathrm{MC}
  drop: true
  renames: theta
cosmomc_theta:
  value: "lambda theta_MC_100: 1.e-2*theta_MC_100"
  derived: false
H0:
  latex: H_0
  min: 20
  max: 100
