w:
  prior: {min: -3, max: 1}
  ref: {dist: norm, loc: -0.99, scale: 0.02}
  proposal: 0.02
  latex: w_0
wa:
  prior: {min: -3, max: 2}
  ref: {dist: norm, loc: 0, scale: 0.05}
  proposal: 0.05
  latex: w_a
mnu:
  prior: {min: 0, max: 5}
  ref: {dist: norm, loc: 0.02, scale: 0.1}
  proposal: 0.03
  latex: \sum m_\nu
nnu:
  prior: {min: 0.05, max: 10}
  ref: {dist: norm, loc: 3.044, scale: 0.05}
  proposal: 0.05
  latex: N_\mathrm{eff}
