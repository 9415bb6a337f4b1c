# HMCode fails at c_B = 0.5 and c_M = 1, the ref of EFTCAMB's example, so this ref is nearer to GR.
# In EFTCAMB's sign convention, the model is stable for c_B below about c_M / 2.
RPHbraiding_ODE0:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: -0.3, scale: 0.1}
  proposal: 0.1
  latex: c_B
RPHalphaM_ODE0:
  prior: {min: -5, max: 5}
  ref: {dist: norm, loc: 0.3, scale: 0.1}
  proposal: 0.1
  latex: c_M
# The data hardly depend on it, and at the 0.01 of the example a call takes three times as long.
RPHkineticity_ODE0: 1
