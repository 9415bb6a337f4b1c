H0:
  prior: {min: 20, max: 100}
  ref: {dist: norm, loc: 67, scale: 2}
  proposal: 2
  latex: H_0
EFTOmega0:
  prior: {min: -1, max: 1}
  ref: {dist: norm, loc: 0.05, scale: 0.02}
  proposal: 0.02
  latex: \Omega_0^\mathrm{EFT}
EFTw0:
  prior: {min: -3, max: -0.333}
  ref: {dist: norm, loc: -0.99, scale: 0.02}
  proposal: 0.02
  latex: w_0
