"""`tpm-emulate run` and `verify`: an emulator that is trained and validated at one posterior."""
