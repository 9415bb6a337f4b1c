# The package directory that `tpm-emulate train` or `tpm-emulate run` wrote. Required.
package: null
# For a package from `run`, the theory block that it replaces. It is run only for stability
# verdicts near the boundary, and by `tpm-emulate verify`. Such a package does not use `outside`,
# `path` or `extra_args`.
solver: null
# The handling of a point outside the trained ranges: `code` runs the solver (CAMB or EFTCAMB), and
# `reject` gives the point zero likelihood.
outside: code
# The directory of the solver's build, as for `camb`. An emulator of EFTCAMB requires it, to check
# the stability of each point. A build whose results differ from the stored ones is rejected.
path: null
# Whether to serve a quantity whose error on the test samples is above twice its target, or to
# use a package from `run` for a posterior for which it was not validated.
accept_errors: false
# Optional solver settings. Each must equal the value with which the emulator was trained.
extra_args: {}
speed: 1000
stop_at_error: true
