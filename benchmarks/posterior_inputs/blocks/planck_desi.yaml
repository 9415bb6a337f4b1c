planck_2018_highl_plik.TTTEEE_lite_native:
planck_2018_lowl.EE:
bao.desi_dr2:
