mcmc:
  seed: 1
  proposal_scale: 1.9
  Rminus1_stop: 0.05
  Rminus1_cl_stop: 0.2
