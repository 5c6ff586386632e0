"""Walk a URDF's joints into a Body, welding links that are fixed together."""

from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import numpy as np

from robotrl.errors import suggest
from robotrl.robot.body import Body, Hinge, Link, Shape
from robotrl.types import Array, mat3, vec3
from robotrl_sim.importers.urdf.document import Document
from robotrl_sim.importers.urdf.links import LinkReader
from robotrl_sim.solids import box_inertia, weld

MAX_LINKS = 500
MAX_HINGES = 64
_MAX_OFFSET_M = 5.0


@dataclass
class _Group:
    """URDF links that move as one."""

    hinge: Hinge | None
    nodes: list[tuple[Element, Array]] = field(default_factory=list)
    parts: list[Link] = field(default_factory=list)


class Tree:
    def __init__(self, document: Document, notes: list[str]) -> None:
        self._document = document
        self._reader = LinkReader(document)
        self.joints = self._named("joint")
        self._links = self._named("link")
        groups = self._walk()
        if missing := self._reader.missing:
            raise document.error(
                next(iter(missing.values())),
                f"mesh files not found: {', '.join(missing)}. Put them beside the URDF or in its package",
            )
        total_kg = sum(part.mass_kg for group in groups for part in group.parts)
        if total_kg == 0:
            raise document.error(document.root, "no link has a mass; add <inertial> with <mass> in kg")
        self.body = Body(tuple(self._finish(index, groups, total_kg) for index in range(len(groups))))
        if document.doubtful:
            self._reader.findings["a whole number in rpy is read as radians, not degrees"] = document.doubtful
        for finding, names in self._reader.findings.items():
            unique = list(dict.fromkeys(names))
            notes.append(f"{finding}: {', '.join(unique[:12])}{', …' * (len(unique) > 12)}")

    def _named(self, tag: str) -> dict[str, Element]:
        document = self._document
        nodes: dict[str, Element] = {}
        for node in document.root.findall(tag):
            if (name := document.text(node, "name")) in nodes:
                raise document.error(node, f"a second {tag} is named {name}; rename it")
            if len(nodes) == MAX_LINKS:
                raise document.error(node, f"a robot may have at most {MAX_LINKS} {tag}s")
            nodes[name] = node
        return nodes

    def _end(self, joint: Element, tag: str) -> str:
        node = self._document.child(joint, tag)
        if (name := self._document.text(node, "link")) not in self._links:
            raise self._document.error(node, f"there is no link {name}; {suggest(name, self._links)}")
        return name

    def _walk(self) -> list[_Group]:
        document = self._document
        above: dict[str, Element] = {}
        below: dict[str, list[str]] = {name: [] for name in self._links}
        for joint in self.joints.values():
            if (child := self._end(joint, "child")) in above:
                raise document.error(joint, f"link {child} has two parents; a URDF cannot close a loop")
            above[child] = joint
            below[self._end(joint, "parent")].append(child)
        roots = [name for name in self._links if name not in above]
        if len(roots) != 1:
            raise document.error(
                document.root,
                f"exactly one link must have no parent, but these have none: {roots}. Add joints",
            )
        groups, pending = [_Group(None)], [(roots[0], np.eye(4), 0)]
        while pending:
            name, frame, group = pending.pop()
            if name in above and (hinge := self._hinge(above[name], frame, group)):
                groups.append(_Group(hinge))
                group = len(groups) - 1
            children = {child: frame @ document.origin(above[child]) for child in below.pop(name)}
            groups[group].nodes.append((self._links[name], frame))
            groups[group].parts.append(self._reader.read(self._links[name], frame, list(children.values())))
            pending += [(child, place, group) for child, place in reversed(children.items())]
        if below:
            raise document.error(
                document.root, f"these links form a loop apart from the robot: {list(below)}"
            )
        if not 1 < len(groups) <= MAX_HINGES + 1:
            raise document.error(document.root, f"a robot needs from 1 to {MAX_HINGES} revolute joints")
        return groups

    def _hinge(self, joint: Element, frame: Array, parent: int) -> Hinge | None:
        document = self._document
        name, kind = document.text(joint, "name"), document.text(joint, "type")
        if abs(frame[:3, 3]).max() > _MAX_OFFSET_M:
            raise document.error(
                joint, f"{name} is over {_MAX_OFFSET_M:g} m from the base; write metres, not mm"
            )
        # `robot.base` says whether the base is free, so a floating joint from a `world` link adds nothing.
        if kind == "fixed" or (kind == "floating" and parent == 0):
            return None
        if kind not in ("revolute", "continuous") or joint.find("mimic") is not None:
            raise document.error(joint, f"{name} must be revolute, continuous or fixed, with no <mimic>")
        axis = frame[:3, :3] @ document.numbers(joint.find("axis"), "xyz", 3, "1 0 0")
        if not axis.any():
            raise document.error(joint, f"{name} has an axis of zero length; give its direction")
        limit = joint.find("limit")
        low, high = document.number(limit, "lower", "0"), document.number(limit, "upper", "0")
        # Exporters write 0 and 0 when no limit was entered.
        bounded = kind == "revolute" and (low, high) != (0, 0)
        if bounded and low >= high:
            raise document.error(
                joint, f"{name} has lower={low:g} and upper={high:g}; lower must be the less"
            )
        if bounded and max(-low, high) > 13:
            raise document.error(
                joint, f"{name} has limits of {low:g} to {high:g}; write radians, not degrees"
            )
        unit = vec3(axis / np.linalg.norm(axis))
        return Hinge(name, parent, vec3(frame[:3, 3]), unit, (low, high) if bounded else None)

    def _finish(self, index: int, groups: list[_Group], total_kg: float) -> Link:
        group, findings = groups[index], self._reader.findings
        link = replace(weld(group.parts), hinge=group.hinge)
        is_end = not any(other.hinge and other.hinge.parent == index for other in groups)
        if not link.shapes and (is_end or index == 0):
            shapes = tuple(
                s for node, frame in group.nodes for s in self._reader.shapes(node, "visual", frame)
            )
            findings[f"no collision shape, so {'the visual one' if shapes else 'a ball'} is used"].append(
                link.name
            )
            link = replace(link, shapes=shapes or (_ball(link, group),))
        if link.mass_kg == 0:
            # An engine holds a link of no mass fixed in space.
            mass = 1e-6 * total_kg
            link = replace(link, mass_kg=mass, inertia=mat3(box_inertia(mass, np.full(3, 0.02))))
        return link


def _ball(link: Link, group: _Group) -> Shape:
    """A ball at the link's furthest frame, or failing that as far again past its centre of mass."""
    if link.hinge is None:
        return Shape("sphere", (0.02, 0.02, 0.02), link.com)
    pivot = np.array(link.hinge.pivot)
    end = max((frame[:3, 3] for _, frame in group.nodes), key=lambda point: np.linalg.norm(point - pivot))
    end = end if np.linalg.norm(end - pivot) > 1e-3 else 2 * np.array(link.com) - pivot
    return Shape("sphere", vec3([max(0.2 * float(np.linalg.norm(end - pivot)), 0.005)] * 3), vec3(end))
