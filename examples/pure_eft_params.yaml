# The parameters of the benchmark problem, shared by pure_eft.yaml and pure_eft_eftcamb.yaml.
EFTOmega0:
  prior: {min: -0.1, max: 0.5}
  ref: {dist: norm, loc: 0.1, scale: 0.02}
  proposal: 0.03
  latex: \Omega_0^\mathrm{EFT}
EFTOmegaExp:
  prior: {min: 0.5, max: 3}
  ref: {dist: norm, loc: 1.0, scale: 0.1}
  proposal: 0.2
  latex: n
EFTw0:
  prior: {min: -1.3, max: -0.7}
  ref: {dist: norm, loc: -0.95, scale: 0.02}
  proposal: 0.03
  latex: w_0
EFTwa:
  prior: {min: -0.6, max: 0.6}
  ref: {dist: norm, loc: 0.0, scale: 0.05}
  proposal: 0.1
  latex: w_a
ombh2:
  prior: {min: 0.005, max: 0.1}
  ref: {dist: norm, loc: 0.0224, scale: 0.0001}
  proposal: 0.0001
  latex: \Omega_\mathrm{b} h^2
omch2:
  prior: {min: 0.001, max: 0.99}
  ref: {dist: norm, loc: 0.118, scale: 0.001}
  proposal: 0.001
  latex: \Omega_\mathrm{c} h^2
H0:
  prior: {min: 40, max: 100}
  ref: {dist: norm, loc: 72.0, scale: 1.0}
  proposal: 1.0
  latex: H_0
