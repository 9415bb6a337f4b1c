"""Cobaya's CLASS wrapper, running hi_class. It needs `pip install hiclassy`."""

import hiclassy
from cobaya.theories.classy import classy
from cobaya.theories.cosmo import BoltzmannBase


class HiClassy(classy):
    """hi_class, with the options and results of Cobaya's ``classy``.

    ``path`` is unused, and ``non_linear`` has hi_class's default, which is no correction.
    """

    def initialize(self) -> None:
        """Create the solver, bypassing ``classy.initialize``, which imports stock CLASS."""
        self.classy_module = hiclassy
        self.classy = hiclassy.HiClass()
        BoltzmannBase.initialize(self)
        self.extra_args.setdefault("output", "")
        self.derived_extra: list[str] = []
