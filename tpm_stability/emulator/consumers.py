"""The components of a Cobaya model that read a requirement."""

from collections.abc import Collection

from cobaya.model import Model, as_requirement_list
from cobaya.theory import Theory

from tpm_stability.cobaya_adapter.internals import get_dependencies


def find_consumers(model: Model, requirement: str) -> list[Theory]:
    """Return the components of `model` whose ``get_requirements`` lists `requirement`."""
    return [
        component
        for component in model.components
        if any(
            r.name == requirement for r in as_requirement_list(component.get_requirements() or [])
        )
    ]


def name_consumers(model: Model, requirement: str, providers: Collection[Theory]) -> str:
    """Name the components that read a requirement, for a message.

    Parameters
    ----------
    model : cobaya.model.Model
        The model.
    requirement : str
        Cobaya's name of the quantity.
    providers : collection of cobaya.theory.Theory
        The emulated theories, or the emulator. They are not named.

    Returns
    -------
    str
        The names, joined by "or". If no other component lists `requirement`, as when it is
        requested in ``must_provide``, they are all those that depend on `providers`.
    """
    others = [entry for entry in model.components if entry not in providers]
    consumers = [entry for entry in find_consumers(model, requirement) if entry in others] or [
        entry for entry in others if not set(providers).isdisjoint(get_dependencies(model, entry))
    ]
    return " or ".join(entry.get_name() for entry in consumers)
