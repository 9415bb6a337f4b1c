logA:
  prior: {min: 1.61, max: 3.91}
  ref: {dist: norm, loc: 3.05, scale: 0.001}
  proposal: 0.001
  latex: \log(10^{10} A_\mathrm{s})
  drop: true
As:
  value: "lambda logA: 1e-10*np.exp(logA)"
  latex: A_\mathrm{s}
ns:
  prior: {min: 0.8, max: 1.2}
  ref: {dist: norm, loc: 0.965, scale: 0.004}
  proposal: 0.002
  latex: n_\mathrm{s}
