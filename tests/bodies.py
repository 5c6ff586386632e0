"""Legged robots from a few numbers, each written as URDF or MJCF in the many ways that mean the same robot."""

import math
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from robotrl.config.schema import validate
from robotrl.robot.legs import find_legs
from robotrl.robot.sections import RobotSection, SimulationSection
from robotrl.types import ALL
from robotrl_sim.models import load_model
from robotrl_sim.plant import Plant, physics_step_s

X, Y, Z = np.eye(3)


@dataclass
class Part:
    """In the robot's own frame, with every joint at zero. Its shape is a box, or a ball if `size` is a number."""

    name: str
    parent: str | None
    pivot: np.ndarray
    axis: np.ndarray | None
    centre: np.ndarray
    size: np.ndarray | float
    kg: float
    span: tuple | None = (-2.4, 2.4)
    turn: np.ndarray = field(default_factory=lambda: np.eye(3))


def chain(name, hip, joints, turn=None, foot=0.016):
    """`joints` are each axis, with the step from its pivot to the next. `turn` swings the whole chain about its hip."""
    turn, parts, at, parent = np.eye(3) if turn is None else turn, [], np.array(hip, dtype=float), "trunk"
    for number, (axis, step) in enumerate(joints):
        size, step = np.maximum(0.7 * np.abs(step), 0.01), turn @ step
        parts.append(Part(f"{name}_{number}", parent, at, turn @ axis, at + step / 2, size, 0.03, turn=turn))
        at, parent = at + step, parts[-1].name
    return [*parts, Part(f"{name}_end", parent, at, None, at, foot, 0.01)]


def trunk(x=0.2, y=0.08, z=0.03, up=0.0):
    return Part("trunk", None, np.zeros(3), None, Z * up, np.array([x, y, z]), 0.6)


def _places(pairs, apart):
    for rank in range(pairs):
        end = {0: "front", pairs - 1: "rear"}.get(rank, f"middle{rank}")
        for side, sign in (("left", 1), ("right", -1)):
            yield f"{end}_{side}", apart * ((pairs - 1) / 2 - rank), sign


def dog(pairs=2, joints=3, length=0.08):
    """Its knees bend only backwards, as a real one's do."""
    leg = [(Y, -Z * length), (Y, -Z * length)]
    leg = {2: leg, 3: [(X, 0 * Z), *leg], 4: [(X, 0 * Z), *leg, (Y, -Z * length / 2)]}[joints]
    parts = [part for name, x, sign in _places(pairs, 0.2) for part in chain(name, (x, 0.07 * sign, 0), leg)]
    for part in parts:
        part.span = (-2.4, -0.1) if part.name.endswith(f"_{min(joints - 1, 2)}") else part.span
    return [trunk(0.2 * pairs - 0.16), *parts]


def _spiders_leg(joints, length):
    leg = [(Z, X * 0.03), (Y, X * 0.7 * length), (Y, -Z * length), (Y, -Z * length / 3)]
    return [leg[0], (Y, (X - Z) * length)] if joints == 2 else leg[:joints]


def spider(pairs=3, joints=3, length=0.08):
    parts = [trunk(0.1 * pairs - 0.06)]
    for name, x, sign in _places(pairs, 0.1):
        turn = Rotation.from_rotvec(Z * sign * (math.pi / 2 - 4 * x)).as_matrix()
        parts += chain(name, (x, 0.05 * sign, 0), _spiders_leg(joints, length), turn)
    return parts


def star(legs):
    turns = Rotation.from_rotvec(np.outer(np.arange(legs) * math.tau / legs, Z)).as_matrix()
    limbs = [chain(f"leg{n}", turn @ X * 0.07, _spiders_leg(3, 0.08), turn) for n, turn in enumerate(turns)]
    return [trunk(0.08), *(part for limb in limbs for part in limb)]


def biped(joints=6, length=0.08, arms=False):
    """Its toes reach further than its heels."""
    folding = [(Y, -Z * length), (Y, -Z * length), (Y, -Z * 0.02)]
    above, below = [(Z, -Z * 0.03), (X, -Z * 0.01)], [(X, -Z * 0.01)]
    leg = {3: folding, 4: above[1:] + folding, 5: above + folding, 6: above + folding + below}[joints]
    parts = [trunk(0.06, 0.12, 0.08, up=0.05)]
    for side, sign in (("left", 1), ("right", -1)):
        parts += chain(side, (0, 0.05 * sign, 0), leg, foot=np.array([0.12, 0.06, 0.006]))
        parts[-1].centre = parts[-1].centre + X * 0.02
        if arms:
            parts += chain(f"{side}_arm", (0, 0.1 * sign, 0.08), [(Y, 0 * Z), (X, -Z * 0.06), (Y, -Z * 0.06)])
    return parts


@dataclass
class _Written:
    """A part as its file has it. `place` and `frame` are in the file's axes, and the rest in the part's own."""

    part: Part
    name: str
    parent: "_Written | None"
    place: np.ndarray
    frame: Rotation
    sign: int
    whole: Rotation

    def __post_init__(self):
        part, up = self.part, self.parent
        self.xyz = up.frame.inv().apply(self.place - up.place) if up else self.place
        self.turn = up.frame.inv() * self.frame if up else self.frame
        inward = self.frame.inv() * self.whole
        self.axis = None if part.axis is None else self.sign * inward.apply(part.axis)
        self.span = part.span and sorted(self.sign * np.array(part.span))
        self.centre, self.lie = (
            inward.apply(part.centre - part.pivot),
            inward * Rotation.from_matrix(part.turn),
        )
        squares = np.broadcast_to(part.size, 3) ** 2
        self.moments = part.kg * (squares.sum() - squares) / 12


def _written(parts, seed, whole):
    """A seed changes the names but for their words, the order, each link's frame and each axis's sign."""
    rng, whole, found = np.random.default_rng(seed), whole or Rotation.identity(), {}
    shift = 0 if seed is None else rng.uniform(-0.2, 0.2, 3)
    for part, number in zip(parts, rng.permutation(len(parts)), strict=True):
        name = part.name if seed is None else f"n{number}{part.name.title().replace('_', '')}"
        plain = seed is None or part.parent is None
        frame, sign = (Rotation.identity(), 1) if plain else (Rotation.random(None, rng), rng.choice([-1, 1]))
        found[part.name] = _Written(
            part, name, found.get(part.parent), whole.apply(part.pivot) + shift, frame, sign, whole
        )
    return [
        list(found.values())[n] for n in (range(len(parts)) if seed is None else rng.permutation(len(parts)))
    ]


def _text(values):
    return " ".join(repr(float(value)) for value in np.ravel(values))


def urdf(parts, seed=None, whole=None, rating='effort="1.5" velocity="6"'):
    """`whole` turns the robot in the file's axes."""
    lines = ['<?xml version="1.0"?>', '<robot name="made">']
    for each in _written(parts, seed, whole):
        part, (ixx, iyy, izz) = each.part, each.moments
        lie = f'<origin xyz="{_text(each.centre)}" rpy="{_text(_rpy(each.lie))}"/>'
        shape = f'box size="{_text(part.size)}"' if np.ndim(part.size) else f'sphere radius="{part.size / 2}"'
        lines.append(
            f'<link name="{each.name}"><inertial>{lie}<mass value="{part.kg}"/>'
            f'<inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}" ixy="0" ixz="0" iyz="0"/></inertial>'
            f"<collision>{lie}<geometry><{shape}/></geometry></collision></link>"
        )
        if each.parent:
            kind = "fixed" if part.axis is None else "revolute" if each.span else "continuous"
            moves = "" if part.axis is None else f'<axis xyz="{_text(each.axis)}"/>'
            if kind == "revolute":
                moves += f'<limit lower="{each.span[0]}" upper="{each.span[1]}" {rating}/>'
            lines.append(
                f'<joint name="{each.name}" type="{kind}">'
                f'<parent link="{each.parent.name}"/><child link="{each.name}"/>'
                f'<origin xyz="{_text(each.xyz)}" rpy="{_text(_rpy(each.turn))}"/>{moves}</joint>'
            )
    return "\n".join([*lines, "</robot>\n"])


def mjcf(parts, seed=None, whole=None, degrees=False, extra=""):
    """Joints with no range have no motor."""
    written, unit = _written(parts, seed, whole), 180 / math.pi if degrees else 1

    def body(each):
        part, lie = each.part, f'pos="{_text(each.centre)}" quat="{_text(np.roll(each.lie.as_quat(), 1))}"'
        joint = "" if each.parent else "<freejoint/>"
        if part.axis is not None:
            span = f'range="{_text(np.multiply(each.span, unit))}"' if each.span else ""
            joint = f'<joint name="{each.name}" axis="{_text(each.axis)}" {span}/>'
        return (
            f'<body name="{each.name}" pos="{_text(each.xyz)}" euler="{_text(unit * _rpy(each.turn))}">{joint}\n'
            f'<inertial {lie} mass="{part.kg}" diaginertia="{_text(each.moments)}"/>'
            f'<geom {lie} type="{"box" if np.ndim(part.size) else "sphere"}" size="{_text(part.size / 2)}"/>\n'
            f"{''.join(body(child) for child in written if child.parent is each)}</body>\n"
        )

    motors = "".join(
        f'<position joint="{each.name}"/>' for each in written if each.axis is not None and each.span
    )
    return (
        f'<mujoco model="made"><compiler angle="{"degree" if degrees else "radian"}" eulerseq="XYZ"/>\n'
        f"<worldbody>{body(next(each for each in written if not each.parent))}</worldbody>\n"
        f"<actuator>{motors}</actuator>{extra}</mujoco>\n"
    )


def generated(seed):
    """A body, and a file of it with other names, order, frames, signs and units, turned some way in space."""
    rng = np.random.default_rng(seed)
    count, joints, length = int(rng.integers(2, 4)), int(rng.integers(2, 5)), rng.uniform(0.06, 0.11)
    parts = [
        dog(count, joints, length),
        spider(count + seed % 2, joints, length),
        biped(int(rng.integers(3, 7)), length, arms=count == 2),
    ][seed % 3]
    whole = Rotation.create_group("O")[rng.integers(24)] if rng.integers(2) else Rotation.random(None, rng)
    form = rng.integers(3)
    return parts, urdf(parts, seed, whole) if form == 0 else mjcf(parts, seed, whole, degrees=form == 1)


def _rpy(turn):
    matrix = turn.as_matrix()
    pitch = math.atan2(-matrix[2, 0], math.hypot(*matrix[:2, 0]))
    if abs(matrix[2, 0]) > 1 - 1e-12:
        return np.array([0.0, pitch, math.atan2(-matrix[0, 1], matrix[1, 1])])
    return np.array([math.atan2(*matrix[2, 1:]), pitch, math.atan2(matrix[1, 0], matrix[0, 0])])


def load(text, notes=None, name=None, **robot):
    """The model of a file with this text, for these keys of `robot:`."""
    key = "mjcf" if "<mujoco" in text else "urdf"
    path = Path(name or f"robot.{'xml' if key == 'mjcf' else key}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    section = validate(RobotSection, {key: str(path), "servo": "sts3215"} | robot)
    return load_model(section, [] if notes is None else notes)


def joints_and_feet(model, pose):
    """Where each leg's pivots and foot are, which no way of writing the robot may change."""
    frames = model.body.frames(model.hinge_angles(pose))
    points = [
        (link, at)
        for leg in find_legs(model.body)
        for link, at in zip((*leg.links, leg.links[-1]), (*leg.pivots, leg.foot), strict=True)
    ]
    return np.stack([frames[link][0] @ at + frames[link][1] for link, at in points], axis=-2)


def held(model, engine, poses, drive=1.0, **settings):
    """Each channel's readings, free of noise, while the servos are sent these poses at 50 Hz."""
    quiet = {"start_noise": 0, "sensor_noise": 0, "joint_noise": (0, 0)}
    settings = SimulationSection(engine=engine, **quiet | settings)
    plant, rows = Plant(model, settings, physics_step_s(model, settings, 0.02)), []
    with closing(plant):
        plant.place([0], poses[:1], [np.random.default_rng(0)])
        plant.switch(ALL, drive, model.figure("free_speed_rad_s"))
        for pose in poses:
            plant.advance(pose[None], round(0.02 / plant.dt))
            plant.look_for_overlap([0])
            rows.append(plant.read()[0])
        assert not plant.blown.any()
    return {name: np.array(rows)[:, columns] for name, columns in plant.layout.slices.items()}
