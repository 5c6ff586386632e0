"""Legs of any number: where each is, and how the body stands on them."""

import re
from pathlib import Path

import numpy as np
import pytest

import urdfs
from helpers import experiment
from robotrl import InputError
from robotrl.robot.legs import find_legs
from robotrl_sim.stance import stand_up


def loaded(*hips_x, policy="periodic"):
    Path("robot.urdf").write_text(urdfs.quadruped(seed=1, hips_x=hips_x))
    return experiment("quadruped-gait", {"robot.urdf": "robot.urdf", "policy.name": policy})


@pytest.mark.parametrize("hips_x", [(0.12, -0.12), (0.12, 0.03, -0.12), (0.12, 0.04, -0.04, -0.12)])
def test_side_and_rank_follow_from_the_hips_and_the_weight_is_shared(hips_x):
    model, notes = loaded(*hips_x).model, []
    legs = find_legs(model.body)
    assert [(leg.rank, leg.side) for leg in legs] == [
        (n, side) for n in range(len(hips_x)) for side in (1, -1)
    ]
    hips = np.array([leg.pivots[0, :2] for leg in legs])
    assert hips == pytest.approx(
        np.array([(hips_x[leg.rank] - np.mean(hips_x), 0.07 * leg.side) for leg in legs]), abs=1e-9
    )
    standing = stand_up(model, notes)
    points = standing.body.frames(standing.angles(standing.home))
    feet = [points[leg.links[-1]][0] @ leg.foot + points[leg.links[-1]][1] for leg in legs]
    assert np.array(feet)[:, :2] == pytest.approx(hips, abs=0.002)
    # With the foot under the hip, the knee's lever is what Pythagoras leaves of a 0.1 m shank.
    lever_m = np.sqrt(0.1**2 - (feet[0][2] / 2) ** 2)
    share = model.body.mass_kg * 9.81 / len(legs) * lever_m / model.joints[0].servo.stall_torque_nm
    assert int(re.search(r"takes (\d+)%", " ".join(notes))[1]) == pytest.approx(100 * share, abs=1)


def test_six_legs_step_as_two_tripods():
    made = loaded(0.12, 0.0, -0.12, policy="half-ellipse")
    legs, policy = find_legs(made.model.body), made.policy
    assert [leg.place for leg in legs[1:4]] == ["front right", "middle left", "middle right"]
    params = policy.parameters.named(policy.parameters.start) | {
        "front_height_m": 0.17,
        "rear_height_m": 0.17,
    }
    poses = policy.motions(np.array([list(params.values())]))[1](np.arange(2, 4, 0.01))[:, 0]
    heights = [leg.locate(poses[:, [made.model.names.index(n) for n in leg.names]])[0][:, 2] for leg in legs]
    assert (np.corrcoef(heights)[0] > 0.9).tolist() == [True, False, False, True, True, False]


def test_hips_side_by_side_and_a_trot_on_two_legs_are_refused():
    with pytest.raises(InputError, match="not in left and right pairs"):
        loaded(0.0, 0.0)
    with pytest.raises(InputError, match="four legs or more"):
        loaded(0.0, policy="half-ellipse")
