import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from helpers import COSMOLOGY, STABLE_TPM, read_table

THEORY = "tpm_stability.TPM"
INPUTS = [*STABLE_TPM, *COSMOLOGY]


def create_tpm_model(extra_args=None, **params):
    sampled = {name: {"prior": [-100, 200]} for name in INPUTS}
    return get_model(
        {
            "theory": {THEORY: {"extra_args": extra_args, "stop_at_error": True}},
            "likelihood": {"one": None},
            "params": {k: v for k, v in (sampled | params).items() if v is not None},
        }
    )


def is_stable(model, **changes):
    return np.isfinite(model.loglike(STABLE_TPM | COSMOLOGY | changes)[0])


def test_tpm_verdicts_match_eftcamb():
    table, model = read_table("tpm_labels.csv"), create_tpm_model()
    verdicts = [is_stable(model, **{name: row[name] for name in INPUTS}) for row in table]
    assert len(verdicts) == 2000
    assert np.array_equal(verdicts, table["stable"])


def test_tpm_background_matches_eftcamb():
    table, model = (
        read_table("tpm_background.csv"),
        create_tpm_model({"EFT_gradient_stability": False}),
    )
    redshifts = {"z": np.unique(table["z"])}
    model.add_requirements({"Hubble": redshifts, "angular_diameter_distance": redshifts})
    for row in table:
        assert is_stable(model, **{name: row[name] for name in INPUTS})
        hubble = model.provider.get_Hubble(row["z"])
        assert hubble == pytest.approx(row["H_km_s_Mpc"], rel=1e-4)
        assert model.provider.get_Hubble(row["z"], "1/Mpc") == pytest.approx(hubble / 299792.458)
        distance = model.provider.get_angular_diameter_distance(row["z"])
        assert distance == pytest.approx(row["DA_Mpc"], rel=1e-4)


@pytest.mark.parametrize(
    "neutrinos",
    [{"mnu": 0, "nnu": 3.046}, {"mnu": 0.6, "nnu": 4, "num_massive_neutrinos": 3}, {"nnu": 3.5}],
)
def test_tpm_matches_camb_without_modified_gravity(neutrinos):
    camb = pytest.importorskip("camb")
    z = np.array([0.1, 1, 10, 1000, 1e5])
    expected = camb.get_background(camb.set_params(**COSMOLOGY, **neutrinos), no_thermo=True)
    model = create_tpm_model(neutrinos)
    model.add_requirements({"Hubble": {"z": z}, "comoving_radial_distance": {"z": z}})
    assert is_stable(model, M=0, c=0)
    assert model.provider.get_Hubble(z) == pytest.approx(expected.hubble_parameter(z), rel=1e-4)
    distance = model.provider.get_comoving_radial_distance(z)
    assert distance == pytest.approx(expected.comoving_radial_distance(z), rel=1e-4)


@pytest.mark.parametrize(
    ("c", "disabled_checks", "expected"),
    [
        (0.005, [], "ghost instability"),  # this point violates both conditions
        (0.005, ["gradient"], "ghost instability"),
        (0.005, ["ghost"], "gradient instability"),
        (0.005, ["ghost", "gradient"], ""),
        (-0.09, [], "gradient instability"),
        (-0.09, ["ghost"], "gradient instability"),
        (-0.09, ["gradient"], ""),
    ],
)
def test_tpm_reports_first_enabled_condition_that_is_violated(c, disabled_checks, expected):
    model = create_tpm_model({f"EFT_{name}_stability": "F" for name in disabled_checks})
    assert is_stable(model, c=c) == (not expected)
    condition, _, scale_factor = model.theory[THEORY].instability.partition(" from a = ")
    assert condition == expected
    assert not expected or 0 < float(scale_factor) <= 1


@pytest.mark.parametrize("neutrinos", [{"mnu": 0.06, "nnu": 3.046}, {"mnu": 0.3, "nnu": 3.5}])
def test_tpm_finds_hubble_constant_of_camb(neutrinos):
    camb = pytest.importorskip("camb")
    angle = camb.get_background(camb.set_params(**COSMOLOGY, **neutrinos)).cosmomc_theta()
    model = create_tpm_model(neutrinos, H0={"derived": True}, cosmomc_theta=angle)
    point = {name: value for name, value in (STABLE_TPM | COSMOLOGY).items() if name != "H0"}
    assert model.loglike(point | {"M": 0, "c": 0})[1] == pytest.approx([COSMOLOGY["H0"]], rel=1e-4)
    # A smaller Planck mass is a rescaling of H, if it applies at all times.
    early_point = point | {"Log_aT": -12, "M": -0.1, "c": -1e-9}
    assert model.loglike(early_point)[1] == pytest.approx([COSMOLOGY["H0"] / 0.9**0.5], rel=1e-4)


@pytest.mark.parametrize("angle", [1.04, 0.012, -0.01])
def test_tpm_error_gives_unreachable_angle(angle):
    model = create_tpm_model(H0=None, cosmomc_theta=angle)
    with pytest.raises(ValueError, match=f"cosmomc_theta = {angle}"):
        model.loglike({name: (STABLE_TPM | COSMOLOGY)[name] for name in INPUTS if name != "H0"})


@pytest.mark.parametrize(
    ("changes", "is_tachyonic"),
    [
        ({"M": 0.015}, True),
        ({"M": 1e-9, "Log_aT": -7.5, "sig": 0.4}, True),
        ({"M": 0}, False),
        ({"M": -1e-9}, False),
        ({"M": 1e-4, "Log_aT": -0.5, "sig": 0.3}, False),  # c dominates the kinetic term by then
    ],
)
def test_tpm_applies_tachyon_condition_on_request(changes, is_tachyonic):
    assert is_stable(create_tpm_model(), **changes)
    model = create_tpm_model({"tachyon_stability": True})
    assert is_stable(model, **changes) == (not is_tachyonic)
    assert model.theory[THEORY].instability.startswith("tachyonic instability") == is_tachyonic


def test_tpm_checks_only_after_stability_time():
    transient = {"Log_aT": -0.3, "sig": 0.1, "M": 0.14, "c": -0.049}  # unstable only near a = 0.56
    assert not is_stable(create_tpm_model(), **transient)
    assert is_stable(create_tpm_model({"EFTCAMB_stability_time": 0.9}), **transient)


@pytest.mark.parametrize(
    ("extra_args", "params", "message"),
    [
        ({"EFT_mass_stability": True}, {}, "does not implement EFT_mass_stability"),
        ({"EFT_gost_stability": True}, {}, "Did you mean 'EFT_ghost_stability'"),
        ({"mnu": "heavy"}, {}, "mnu must be a number"),
        ({"EFTCAMB_stability_time": 2}, {}, "EFTCAMB_stability_time must be .* not 2"),
        ({}, {"omk": 0.01}, "does not implement omk"),
        ({}, {"w": {"prior": [-2, 0]}}, "does not implement w"),
        ({}, {"H0": None, "thetastar": 0.0104}, "thetastar is not supported"),
        ({}, {"cosmomc_theta": 0.0104}, "H0 or cosmomc_theta, and not both"),
        ({}, {"ombh2": None}, "needs ombh2"),
        ({"theta_H0_range": [100, 10]}, {}, r"theta_H0_range must be \[min, max\]"),
        ({"mnu": 0.1}, {"mnu": 0.2}, "both params and extra_args"),
    ],
)
def test_tpm_rejects_unsupported_setting(extra_args, params, message):
    with pytest.raises(LoggedError, match=message):
        create_tpm_model(extra_args, **params)


def test_tpm_accepts_perturbation_parameters():
    assert is_stable(create_tpm_model({"lmax": 2500}, tau=0.05, As=2e-9, ns=0.96, omk=0))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sig": 1e-4}, r"sig >= 0\.001; got .* sig = 0\.0001,"),
        ({"H0": -5}, "H0 > 0 .* H0 = -5,"),
        ({"mnu": -0.1}, r"mnu must be zero, .* got mnu = -0\.1,"),
    ],
)
def test_tpm_error_gives_invalid_input(changes, message):
    with pytest.raises(ValueError, match=message):
        is_stable(create_tpm_model(**{name: {"prior": [-10, 10]} for name in changes}), **changes)


@pytest.mark.parametrize("z", [-0.5, 20])
def test_tpm_rejects_redshift_outside_solution(z):
    model = create_tpm_model({"EFTCAMB_stability_time": 0.1})
    assert is_stable(model)
    with pytest.raises(LoggedError, match=rf"z = {z} is outside .* from 0 to 9\."):
        model.theory[THEORY].get_Hubble([1, z])
