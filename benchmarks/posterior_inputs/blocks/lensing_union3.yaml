planck_2018_lensing.native:
sn.union3:
