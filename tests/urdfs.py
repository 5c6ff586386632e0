"""Small quadruped URDFs, written as different people and exporters would."""

import numpy as np


def inertial(mass, xyz="0 0 0", moment=None):
    moment = mass * 1e-3 if moment is None else moment
    return (
        f'<inertial><origin xyz="{xyz}"/><mass value="{mass}"/>'
        f'<inertia ixx="{moment}" iyy="{moment}" izz="{moment}" ixy="0" ixz="0" iyz="0"/></inertial>'
    )


def quadruped(joints=3, seed=None, rpy="0 0 0", sprawl=False, extra="", hips_x=(0.12, -0.12)):
    """A 1 kg trunk with legs of 0.1 + 0.1 m. A seed shuffles the order, the names and the axes' signs."""
    rng = np.random.default_rng(seed)
    parts = [
        '<link name="root"/>',
        f'<joint name="mount" type="fixed"><parent link="root"/><child link="trunk"/><origin rpy="{rpy}"/></joint>',
        f'<link name="trunk">{inertial(1.0, moment=0.004)}\n'
        '<collision><geometry><box size="0.26 0.1 0.04"/></geometry></collision></link>',
    ]
    numbers = iter(range(99) if seed is None else rng.permutation(99))
    for x, y in [(x, y) for x in hips_x for y in (0.07, -0.07)]:
        down, out = (0, 0, -0.1), (0, np.sign(y) * 0.07, 0)
        chain = [((1, 0, 0), (0, 0, 0)), ((0, 1, 0), down), ((0, 1, 0), down)][-joints:]
        if sprawl:
            leg = [((1, 0, 0), out), ((1, 0, 0), down)] if joints == 3 else [((1, 0, 0), np.add(out, down))]
            chain = [((0, 0, 1), np.multiply(out, 0.4)), *leg]
        parent, at = "trunk", (x, y, 0)
        for axis, span in chain:
            name, sign = f"j{next(numbers)}", 1 if seed is None else rng.choice([-1, 1])
            parts += [
                f'<joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{name}_link"/>\n'
                f'<origin xyz="{_text(at)}"/><axis xyz="{_text(np.multiply(axis, sign))}"/>\n'
                '<limit lower="-2.6" upper="2.6" effort="2.5" velocity="6"/></joint>',
                f'<link name="{name}_link">{inertial(0.04, _text(np.divide(span, 2)), 2e-5)}</link>',
            ]
            parent, at = f"{name}_link", span
        parts += [
            f'<joint name="{parent}_toe" type="fixed"><parent link="{parent}"/><child link="{parent}_toe"/>'
            f'<origin xyz="{_text(at)}"/></joint>',
            f'<link name="{parent}_toe"><collision><geometry><sphere radius="0.01"/></geometry></collision></link>',
        ]
    if seed is not None:
        parts = list(rng.permutation(parts))
    return '<?xml version="1.0"?>\n<robot name="dog">\n' + "\n".join(parts) + f"\n{extra}</robot>\n"


def _text(values):
    return " ".join(f"{value:g}" for value in values)
