"""Each entry's figures belong to one supply voltage."""

import math

import pytest

from robotrl.robot.catalogue import CATALOGUE
from robotrl.robot.servo import tolerated_volts

# Volts, kg·cm, seconds for 60° and amperes, as the makers list them.
SHEETS = {
    "sts3215": (7.4, 19.5, 0.192, 2.5),
    "sts3215-12v": (12.0, 30.0, 0.222, 2.7),
    "mg996r": (6.0, 11.0, 0.14, 2.5),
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
