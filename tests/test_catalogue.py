"""Each entry's figures belong to one supply voltage."""

import math

import numpy as np
import pytest

import robotrl
import stands
from helpers import experiment
from robotrl import InputError
from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.servo import tolerated_volts

# Volts, kg·cm, seconds for 60° and amperes, as the makers list them.
SHEETS = {
    "sts3215": (7.4, 19.5, 0.192, 2.5),
    "sts3215-12v": (12.0, 30.0, 0.222, 2.7),
    "mg996r": (6.0, 11.0, 0.14, 2.5),
    "sts3250": (12.0, 50.0, 0.133, 4.2),
    "sts3032": (6.0, 4.5, 0.09, 1.2),
    "scs0009": (6.0, 2.3, 0.1, 1.0),
    "ax12a": (12.0, 15.3, 0.169, 1.5),
    "ax18a": (12.0, 18.4, 0.103, 2.2),
    "mx28": (12.0, 25.5, 0.182, 1.4),
    "lx16a": (7.4, 17.0, 0.161, 2.7),
    "sg90": (4.8, 1.8, 0.1, 0.68),
    "mg90s": (4.8, 1.8, 0.1, 0.8),
    "ds3218": (6.8, 21.5, 0.14, 2.15),
    "p1s": (7.4, 3.0, 0.07, 1.5),
}


@pytest.mark.parametrize("name", SHEETS)
def test_an_entry_is_one_column_of_its_data_sheet(name):
    servo = CATALOGUE[name]
    sixty_degrees_s = math.radians(60) / servo.free_speed_rad_s
    figures = (servo.nominal_v, servo.stall_torque_nm / 0.0980665, sixty_degrees_s, servo.stall_current_a)
    assert figures == pytest.approx(SHEETS[name], rel=0.005)


def test_an_sts3215_scales_down_to_the_six_volt_column():
    servo = CATALOGUE["sts3215"]
    share = 6.0 / servo.nominal_v
    assert servo.free_speed_rad_s * share * 60 / math.tau == pytest.approx(42, rel=0.02)
    assert servo.stall_current_a * share == pytest.approx(2.0, rel=0.02)


@pytest.mark.parametrize("name", ["sts3215", "xl330", "mg996r"])
def test_a_five_volt_supply_is_within_the_rating(name):
    lowest, highest = tolerated_volts(CATALOGUE[name].min_v, CATALOGUE[name].max_v)
    assert lowest < 5.0 < highest


@pytest.mark.parametrize("name", ["sg90", "p1s", "scs0009", "sts3032", "ax12a", "lx16a", "ds3218"])
def test_an_unloaded_servo_turns_sixty_degrees_in_about_its_listed_time_and_settles(name):
    servo, goal = CATALOGUE[name], math.radians(60)
    angles = stands.run(stands.stand(servo, 0.005, 0.02), goal, 1.0, delay_s=0.0)["position"]
    arrives_s = (np.argmax(angles > 0.9 * goal) + 1) / len(angles)
    assert 0.8 < arrives_s / SHEETS[name][2] < 1.6
    assert angles.max() < 1.2 * goal and abs(angles[-20:] - goal).max() < 0.03


def servo_of(choice):
    return experiment("crawler", {"robot.servo": choice}).model.joints[0].servo


@pytest.mark.parametrize(
    ("typed", "name"), [("AX-12A", "ax12a"), ("Petoi P1S", "p1s"), ("STS3215 12V", "sts3215-12v")]
)
def test_a_name_may_be_spelt_as_its_maker_does(typed, name):
    assert servo_of(typed) == CATALOGUE[name]


@pytest.mark.parametrize(
    "listing",
    [
        {"kg_cm": 11, "s_per_60": 0.14, "volts": 6},
        "11 kg·cm, 0.14 s/60°, 6 V",
        "6.0V 11KG/cm 0.14sec/60deg",
        "11kgf.cm (6 V); 0,14 s / 60° (6 V)",
        "11 kg-cm,.14 seconds per 60 degrees at 6 volts",
    ],
)
def test_a_listing_gives_the_servo_that_the_catalogue_would(listing):
    own, known = servo_of(listing), CATALOGUE["mg996r"]
    for figure in ("stall_torque_nm", "free_speed_rad_s", "nominal_v", "armature_kg_m2", "gain_per_rad"):
        assert getattr(own, figure) == pytest.approx(getattr(known, figure))
    assert own.stall_current_a == pytest.approx(known.stall_current_a, rel=0.15)
    assert (own.hobby, own.basis["nominal_v"], own.basis["stall_current_a"]) == (True, "given", "estimated")


@pytest.mark.parametrize(
    ("listing", "words"),
    [
        ("11 kg·cm, 6 V", "add s_per_60"),
        ({"kg_cm": 11}, "add s_per_60 and volts"),
        ("9.4 kg·cm (4.8 V), 11 kg·cm (6 V), 0.14 s", "more than one kg_cm"),
        ("11 kg·cm, 0.14 s, 4.8-7.2 V", "more than one volts"),
        ({"kg_cm": 11, "s_per_60": 140, "volts": 6}, "s_per_60"),
    ],
)
def test_a_listing_that_is_short_or_ambiguous_is_refused(listing, words):
    with pytest.raises(InputError, match=words):
        servo_of(listing)


def test_init_takes_a_listing_and_a_joints_own_replaces_a_named_servo():
    robotrl.init("crawler", "own.yaml", servo="2.2 kg·cm, 0.08 s/60°, 6 V")
    assert robotrl.check("own.yaml")["config"]["limits"]["max_voltage_v"] == 6
    own = {"robot.servo": "mg996r", "robot.servos": {"elbow": "2.2 kg·cm, 0.08 s/60°, 6 V"}}
    made = experiment("crawler", own)
    assert made.limits.speed_rad_s == pytest.approx(np.radians(60) / np.array([0.14, 0.08]))
    assert made.model.figure("gain_per_rad").tolist() == [8.5, 4]
