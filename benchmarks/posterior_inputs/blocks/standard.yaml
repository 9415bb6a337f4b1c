ombh2:
  prior: {min: 0.005, max: 0.1}
  ref: {dist: norm, loc: 0.0224, scale: 0.0001}
  proposal: 0.0001
  latex: \Omega_\mathrm{b} h^2
omch2:
  prior: {min: 0.001, max: 0.99}
  ref: {dist: norm, loc: 0.12, scale: 0.001}
  proposal: 0.0005
  latex: \Omega_\mathrm{c} h^2
tau:
  prior: {min: 0.01, max: 0.8}
  ref: {dist: norm, loc: 0.055, scale: 0.006}
  proposal: 0.003
  latex: \tau_\mathrm{reio}
omegam:
  latex: \Omega_\mathrm{m}
omega_de:
  latex: \Omega_\Lambda
Y_p:
  latex: Y_P^\mathrm{BBN}
zrei:
  latex: z_\mathrm{re}
sigma8:
  latex: \sigma_8
S8:
  derived: "lambda sigma8, omegam: sigma8*(omegam/0.3)**0.5"
  latex: S_8
age:
  latex: '{\rm{Age}}/\mathrm{Gyr}'
rdrag:
  latex: r_\mathrm{drag}
