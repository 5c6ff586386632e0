"""Write a Body as the plain URDF that PyBullet loads. No text of the user's goes into it."""

import warnings
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from robotrl.robot.body import Body, Shape
from robotrl.types import Array


def write_urdf(body: Body, axis_inertia: dict[str, float], folder: Path) -> tuple[Path, list[Array]]:
    """Link n and its hinge are both named n. `axis_inertia` adds kg·m² about the named hinges.

    Returns the file, and each link's principal moments. They must be set after loading: no solid has such
    an inertia, so PyBullet would read it as zero.
    """
    principal = []
    robot = Element("robot", name="robot")
    origins = [np.array(link.hinge.pivot if link.hinge else (0.0, 0.0, 0.0)) for link in body.links]
    for index, link in enumerate(body.links):
        node = SubElement(robot, "link", name=str(index))
        inertia = np.array(link.inertia)
        if hinge := link.hinge:
            inertia += axis_inertia.get(hinge.name, 0.0) * np.outer(hinge.axis, hinge.axis)
            joint = SubElement(robot, "joint", name=str(index))
            joint.set(
                "type", "prismatic" if hinge.slides else "revolute" if hinge.range_rad else "continuous"
            )
            _add(joint, "parent", link=hinge.parent)
            _add(joint, "child", link=index)
            _add(joint, "origin", xyz=origins[index] - origins[hinge.parent])
            _add(joint, "axis", xyz=hinge.axis)
            if hinge.range_rad:
                _add(joint, "limit", lower=hinge.range_rad[0], upper=hinge.range_rad[1], effort=0, velocity=0)
        moments, axes = np.linalg.eigh(inertia)
        axes[:, 2] *= np.sign(np.linalg.det(axes))
        inertial = SubElement(node, "inertial")
        _add(inertial, "origin", xyz=link.com - origins[index], rpy=_rpy(axes))
        _add(inertial, "mass", value=link.mass_kg)
        _add(inertial, "inertia", ixx=1, iyy=1, izz=1, ixy=0, ixz=0, iyz=0)
        principal.append(moments)
        for number, shape in enumerate(link.shapes):
            collision = SubElement(node, "collision")
            _add(collision, "origin", xyz=shape.centre - origins[index], rpy=_rpy(np.array(shape.turn)))
            _geometry(SubElement(collision, "geometry"), shape, folder / f"{index}-{number}.obj")
    path = folder / "robot.urdf"
    indent(robot)  # PyBullet breaks any line at 8,192 characters, even within a tag
    ElementTree(robot).write(path)
    return path, principal


def _geometry(node: Element, shape: Shape, mesh: Path) -> None:
    if shape.kind == "box":
        _add(node, "box", size=shape.size)
    elif shape.kind == "sphere":
        _add(node, "sphere", radius=shape.size[0] / 2)
    elif shape.kind == "cylinder":
        _add(node, "cylinder", radius=shape.size[0] / 2, length=shape.size[2])
    elif shape.kind == "capsule":
        _add(node, "capsule", radius=shape.size[0] / 2, length=shape.size[2] - shape.size[0])
    else:
        faces = ConvexHull(shape.vertices, qhull_options="QJ").simplices + 1
        lines = [f"v {_text(v)}\n" for v in shape.vertices] + [f"f {_text(face)}\n" for face in faces]
        mesh.write_text("".join(lines))
        SubElement(node, "mesh", filename=mesh.name)


def _rpy(turn: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):  # at gimbal lock any of the equal answers will do
        return np.asarray(Rotation.from_matrix(turn).as_euler("xyz"))


def _text(values: Any) -> str:
    return " ".join(map(repr, np.ravel(values).tolist()))


def _add(parent: Element, tag: str, **attributes: Any) -> None:
    SubElement(parent, tag, {name: _text(value) for name, value in attributes.items()})
