"""Cobaya theories: the built-in solver of the Transitional Planck Mass model, and its spectra."""
