# Curvature and a running spectral index, against Planck with lensing, BOSS and DES supernovae.
theory:
  camb:
    extra_args:
      lens_potential_accuracy: 1
      num_massive_neutrinos: 1
      nnu: 3.044
      theta_H0_range: [20, 100]

likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native:
  planck_2018_lowl.EE:
  planck_2018_lensing.native:
  bao.sdss_dr12_consensus_final:
  sn.desdovekie:

params: !defaults [blocks/primordial, blocks/theta, blocks/standard, blocks/fixed_mnu, blocks/curvature_running]
sampler: !defaults [blocks/short_mcmc]
output: chains/curvature
