mnu: 0.06
