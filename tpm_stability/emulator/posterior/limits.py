"""The defaults and the limits of `run` and `verify`. ``--help`` imports this module."""

DEFAULT_TOLERANCE, MIN_TOLERANCE, MAX_TOLERANCE = 0.1, 1e-3, 1.0
# The fit's time grows as the cube of the number of calls.
DEFAULT_MAX_CALL_COUNT, MAX_CALL_COUNT = 1000, 4000
MAX_PARAMETER_COUNT = 40
