"""Read a <link>: its shapes, mass and inertia."""

from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from robotrl.robot.body import Link, Shape
from robotrl.types import Array, mat3, vec3
from robotrl_sim.importers.document import Document
from robotrl_sim.importers.drawing import ENOUGH_SHAPES, LEFT_OUT, MAX_SIZE_M, extent
from robotrl_sim.importers.meshes import find_mesh, hull, mesh_points, outline

_DENSEST_KG_M3 = 25_000


class LinkReader:
    def __init__(self, document: Document, findings: dict[str, list[str]]) -> None:
        self._document = document
        self._outline = cache(lambda path: outline(mesh_points(path)))
        self.findings = findings
        self.missing: dict[str, Element] = {}  # collision meshes that were not found

    def read(self, node: Element, frame: Array, inner: bool) -> Link:
        """`frame` is the link's place in the base frame. An `inner` link has a moving joint below it."""
        document, name = self._document, node.attrib["name"]
        for mesh in node.findall("visual/geometry/mesh"):
            if not find_mesh(filename := mesh.get("filename", ""), document.path):
                self.findings["visual meshes not found, and not needed"].append(filename)
        missed = dict(self.missing)
        shapes = self.shapes(node, "collision", frame)
        if inner and len(shapes) >= ENOUGH_SHAPES:
            self.findings[LEFT_OUT] += sorted(self.missing.keys() - missed.keys())
            self.missing = missed
        inertial = node.find("inertial")
        if inertial is None:
            self.findings["no inertial data, so no mass"].append(name)
            return Link(name, None, 0.0, vec3(frame[:3, 3]), mat3(np.zeros((3, 3))), shapes)
        mass = document.number(document.child(inertial, "mass"), "value")
        if mass < 0:
            raise document.error(inertial, f"{name} has a negative mass; give it in kg")
        place = frame @ document.origin(inertial)
        written = inertial.find("inertia")
        entries = [document.number(written, f"i{''.join(sorted(a + b))}", "0") for a in "xyz" for b in "xyz"]
        inertia = place[:3, :3] @ np.reshape(entries, (3, 3)) @ place[:3, :3].T
        if (
            shapes
            and mass > 20
            and mass / extent([shape.points() for shape in shapes]).prod() > _DENSEST_KG_M3
        ):
            raise document.error(
                inertial, f"{name} weighs {mass:g} kg, denser than any metal; write kg, not g"
            )
        return Link(name, None, mass, vec3(place[:3, 3]), mat3(inertia), shapes)

    def shapes(self, link: Element, tag: str, frame: Array) -> tuple[Shape, ...]:
        found = (self._shape(node, frame @ self._document.origin(node)) for node in link.findall(tag))
        return tuple(shape for shape in found if shape)

    def _shape(self, node: Element, place: Array) -> Shape | None:
        document = self._document
        geometry = next(iter(document.child(node, "geometry")), node)
        centre, turn = vec3(place[:3, 3]), mat3(place[:3, :3])
        if geometry.tag == "box":
            shape = Shape("box", vec3(document.numbers(geometry, "size", 3)), centre, turn)
        elif geometry.tag == "sphere":
            shape = Shape("sphere", vec3([2 * document.number(geometry, "radius")] * 3), centre)
        elif geometry.tag in ("cylinder", "capsule"):
            width = 2 * document.number(geometry, "radius")
            length = document.number(geometry, "length") + width * (geometry.tag == "capsule")
            shape = Shape(
                "capsule" if geometry.tag == "capsule" else "cylinder", (width, width, length), centre, turn
            )
        elif geometry.tag == "mesh":
            filename = document.text(geometry, "filename")
            if not (path := find_mesh(filename, document.path)):
                if node.tag == "collision":
                    self.missing[filename] = geometry
                return None
            points = self._outline(path.resolve()) * document.numbers(geometry, "scale", 3, "1 1 1")
            shape = hull(points, place)
        else:
            raise document.error(geometry, "<geometry> needs a <box>, <cylinder>, <sphere> or <mesh>")
        if min(shape.size) < 0 or max(shape.size) > MAX_SIZE_M:
            raise document.error(
                geometry,
                f"this shape measures {' × '.join(f'{side:g}' for side in shape.size)} m. Sizes are in metres, "
                f'from 0 to {MAX_SIZE_M:g}; a mesh in millimetres needs scale="0.001 0.001 0.001"',
            )
        return shape if min(shape.size) > 0 else None
