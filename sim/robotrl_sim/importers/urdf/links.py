"""Read a <link>: its shapes, and a mass and inertia that can be believed."""

from collections import defaultdict
from functools import cache
from xml.etree.ElementTree import Element

import numpy as np

from robotrl.robot.body import Link, Shape
from robotrl.types import Array, mat3, vec3
from robotrl_sim.importers.urdf.document import Document
from robotrl_sim.importers.urdf.meshes import find_mesh, mesh_points, outline
from robotrl_sim.solids import box_inertia

_MAX_SIZE_M = 5.0
_DENSEST_KG_M3 = 25_000


class LinkReader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._outline = cache(lambda path: outline(mesh_points(path)))
        self.findings: dict[str, list[str]] = defaultdict(list)  # what was assumed, and for which links
        self.missing: dict[str, Element] = {}  # collision meshes that were not found

    def read(self, node: Element, frame: Array, children: list[Array]) -> Link:
        """`frame` is the link's place in the base frame, and `children` are those of its child links."""
        document, name = self._document, node.attrib["name"]
        for mesh in node.findall("visual/geometry/mesh"):
            if not find_mesh(filename := mesh.get("filename", ""), document.path):
                self.findings["visual meshes not found, and not needed"].append(filename)
        shapes = self.shapes(node, "collision", frame)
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
        marks = [shape.points() for shape in shapes] or [
            frame[:3, 3],
            place[:3, 3],
            *(c[:3, 3] for c in children),
        ]
        size = np.maximum(np.ptp(np.vstack(marks), axis=0), 0.02)
        if shapes and mass > 20 and mass / size.prod() > _DENSEST_KG_M3:
            raise document.error(
                inertial, f"{name} weighs {mass:g} kg, denser than any metal; write kg, not g"
            )
        estimate = box_inertia(mass, size)
        if not _believable(inertia, estimate):
            if mass:
                self.findings["inertia is a placeholder or impossible, so taken from the shape"].append(name)
            inertia = estimate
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
            shape = Shape("cylinder", (width, width, length), centre, turn)
        elif geometry.tag == "mesh":
            filename = document.text(geometry, "filename")
            if not (path := find_mesh(filename, document.path)):
                if node.tag == "collision":
                    self.missing[filename] = geometry
                return None
            points = self._outline(path.resolve()) * document.numbers(geometry, "scale", 3, "1 1 1")
            middle = points.mean(axis=0)
            centre = vec3(place[:3, :3] @ middle + place[:3, 3])
            shape = Shape(
                "hull", vec3(np.ptp(points, axis=0)), centre, turn, tuple(map(vec3, points - middle))
            )
        else:
            raise document.error(geometry, "<geometry> needs a <box>, <cylinder>, <sphere> or <mesh>")
        if min(shape.size) < 0 or max(shape.size) > _MAX_SIZE_M:
            raise document.error(
                geometry,
                f"this shape measures {' × '.join(f'{side:g}' for side in shape.size)} m. Sizes are in metres, "
                f'from 0 to {_MAX_SIZE_M:g}; a mesh in millimetres needs scale="0.001 0.001 0.001"',
            )
        return shape if min(shape.size) > 0 else None


def _believable(inertia: Array, estimate: Array) -> bool:
    """Whether a solid could have this inertia, and it is near that of a box of the same mass and size."""
    small, middle, large = np.linalg.eigvalsh(inertia)
    typical = np.trace(estimate)
    return bool(
        small > 0 and large <= 1.1 * (small + middle) and typical / 50 < np.trace(inertia) < 20 * typical
    )
