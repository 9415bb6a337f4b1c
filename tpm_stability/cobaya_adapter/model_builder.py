"""Construction of a Cobaya model that has a chain's theories and none of its likelihoods."""

import math
import sys

from cobaya.input import update_info
from cobaya.model import Model
from cobaya.theory import Theory
from cobaya.tools import str_to_list

from tpm_stability.cobaya_adapter.camb_component import is_camb_transfers, needs_camb_perturbations
from tpm_stability.cobaya_adapter.chain_input import Info
from tpm_stability.cobaya_adapter.classy_component import (
    needs_class_perturbations,
)
from tpm_stability.cobaya_adapter.eftcamb_params import (
    reject_unread_eft_params,
    require_eftcamb,
    route_eft_params,
)
from tpm_stability.cobaya_adapter.input_blocks import build_params_block, build_theory_block
from tpm_stability.cobaya_adapter.internals import get_component_order, get_dependencies
from tpm_stability.cobaya_adapter.likelihood_params import find_likelihood_params
from tpm_stability.cobaya_adapter.model_inputs import (
    find_unused_inputs,
    get_component_inputs,
    get_dependency_closure,
)
from tpm_stability.common.errors import UserError, format_suggestion


def build_model(info: Info) -> tuple[Model, list[Theory]]:
    """Initialize a chain's theories, with the likelihood `one` instead of its likelihoods.

    Parameters
    ----------
    info : dict
        A result of `read_chain_input` or of `Model.info`. It is not modified.

    Returns
    -------
    model : cobaya.model.Model
        The model.
    components : list of cobaya.theory.Theory
        The components that a verdict needs, in the order in which they run.

    Raises
    ------
    UserError
        If the parameters or the settings do not match the theories. Exceptions from Cobaya and
        from the theories themselves propagate.
    """
    model, undefined_names = _create_model(info)
    components = [entry for entry in get_component_order(model) if entry in model.theory.values()]
    _reassign_params(info, model, components)
    # A component that needs the perturbations runs after the stability check, so it is omitted.
    perturbation_solvers = {
        component
        for component in components
        if needs_camb_perturbations(component) or needs_class_perturbations(component)
    }
    components = [
        component
        for component in components
        if perturbation_solvers.isdisjoint(get_dependencies(model, component))
    ]
    _require_defined_inputs(model, components, undefined_names)
    return model, components


def _create_model(info: Info) -> tuple[Model, set[str]]:
    """Return the model, and the undefined function arguments, which it fixes at NaN."""
    params, undefined_names = build_params_block(info)
    theories = build_theory_block(info)
    updated = update_info({"theory": theories, "likelihood": {"one": None}, "params": params})
    params = updated["params"]
    undefined_names -= {name for name, entry in params.items() if {"prior", "value"} & entry.keys()}
    # They may belong to a likelihood that is not installed.
    params.update({name: {"value": math.nan, "drop": True} for name in undefined_names})
    if len(theories) == 1:
        _check_requires(next(iter(theories.values())), params)
    if any("external_primordial_pk" in options for options in updated["theory"].values()):
        updated["likelihood"]["one"]["requires"] = ["CAMBdata"]  # camb needs at least one request
    try:
        model = Model(
            params,
            updated["likelihood"],
            info_theory=updated["theory"],
            packages_path=info["packages_path"],
            stop_at_error=True,
            post=True,  # allows a dropped parameter that only a likelihood or a prior used
        )
    except Exception as error:
        if "Class not found: EFTCAMB" in str(error):  # for `dark_energy_model: EFTCAMB`
            require_eftcamb(sys.modules["camb"])
        if len(theories) > 1 and "tpm_stability.TPM" in theories.keys() - info["theory"].keys():
            raise UserError(
                f"{str(error).rstrip('.')}. Maps and vetoes of TPM use the built-in solver, which "
                "provides only H(z) and distances. If a theory needs more, map without that theory "
                "and omit NNFastPrior: TPMCAMB applies the same conditions before it calls EFTCAMB."
            ) from error
        raise
    return model, undefined_names


def _check_requires(options: Info, params: Info) -> None:
    for name in str_to_list(options.get("requires") or []):
        if name not in params:
            raise UserError(
                f"The theory's 'requires' lists '{name}', which is not under params."
                f"{format_suggestion(name, params)} Correct the name, or define the parameter."
            )


def _reassign_params(info: Info, model: Model, components: list[Theory]) -> None:
    """Correct Cobaya's assignment of the input parameters, which was made without likelihoods."""
    for component in components:
        if is_camb_transfers(component):
            route_eft_params(component, model.likelihood["one"].input_params)
        elif component.get_allow_agnostic():
            _remove_nuisance_params(info, component)
    if unused_names := find_unused_inputs(model, components):
        for component in filter(is_camb_transfers, components):
            nuisance_names = find_likelihood_params(info, unused_names)
            reject_unread_eft_params(component, sorted(set(unused_names) - nuisance_names))


def _remove_nuisance_params(info: Info, component: Theory) -> None:
    """Remove the likelihoods' parameters from a theory that takes all unassigned ones."""
    nuisance_names = find_likelihood_params(info, list(component.input_params))
    nuisance_names -= {
        *component.get_can_support_params(),
        *str_to_list(component.get_requirements()),
    }
    component.input_params = [name for name in component.input_params if name not in nuisance_names]


def _require_defined_inputs(
    model: Model, components: list[Theory], undefined_names: set[str]
) -> None:
    for component in get_dependency_closure(model, components):
        for name in get_component_inputs(model, component):
            required_names = {name, *model.parameterization.input_dependencies.get(name, ())}
            for missing in sorted(required_names & undefined_names):
                defined_names = model.info()["params"].keys() - undefined_names
                raise UserError(
                    f"The theory's input '{name}' needs '{missing}', which is neither sampled nor "
                    f"fixed.{format_suggestion(missing, defined_names)} Define it in params."
                )
