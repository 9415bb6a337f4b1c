omk:
  prior: {min: -0.3, max: 0.3}
  ref: {dist: norm, loc: -0.009, scale: 0.001}
  proposal: 0.001
  latex: \Omega_k
nrun:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0, scale: 0.005}
  proposal: 0.001
  latex: n_\mathrm{run}
