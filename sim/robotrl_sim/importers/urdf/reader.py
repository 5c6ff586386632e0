"""Walk a URDF's joints from its root."""

import re
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from robotrl.errors import suggest
from robotrl.robot.body import Hinge
from robotrl.robot.legs import words
from robotrl.types import Array, vec3
from robotrl_sim.importers.document import XACRO, Document
from robotrl_sim.importers.drawing import MAX_LINKS, MAX_SHAPES, MAX_SIZE_M, Closure, Drawing, Part, Tie
from robotrl_sim.importers.urdf.links import LinkReader


def read_urdf(document: Document) -> Drawing:
    root = document.root
    if root.tag != "robot":
        cure = "; give an MJCF file as `mjcf`" * (root.tag == "mujoco")
        raise document.error(root, f"a URDF starts with <robot>, not <{root.tag}>{cure}")
    for node in root:
        if node.tag.startswith("xacro:"):
            raise document.error(node, XACRO)
    for tag in ("collision", "visual"):
        if beyond := root.findall(f"link/{tag}")[MAX_SHAPES:]:
            raise document.error(beyond[0], f"there are more than {MAX_SHAPES} <{tag}> shapes; merge some")
    return _Reader(document).drawing


class _Reader:
    def __init__(self, document: Document) -> None:
        self._document = document
        self.drawing = drawing = Drawing(document.root.get("name") or document.path.stem)
        self._reader = LinkReader(document, drawing.findings)
        self._joints, self._links = self._named("joint"), self._named("link")
        self._walk()
        if missing := self._reader.missing:
            raise document.error(
                next(iter(missing.values())),
                f"mesh files not found: {', '.join(missing)}. Put them beside the URDF or in its package",
            )
        if document.doubtful:
            drawing.findings["a whole number in rpy is read as radians, not degrees"] = document.doubtful
        for name, tie in drawing.ties.items():
            if tie.leader not in drawing.ratings:
                cure = suggest(tie.leader, drawing.ratings)
                raise document.error(
                    self._joints[name], f"{name} mimics {tie.leader}, which is no moving joint; {cure}"
                )
        if len(drawing.unrated) == len(drawing.ratings):
            drawing.unrated.clear()
        # URDF cannot close a loop, so onshape-to-robot leaves a frame on each side of the cut.
        places = {part.link.name: index for index, part in enumerate(drawing.parts)}
        for name, one in places.items():
            if re.fullmatch("closing_.*_1", name) and (other := places.get(name[:-1] + "2")):
                points = np.array([drawing.parts[one].origin, drawing.parts[other].origin])
                drawing.closures.append(Closure((one, other), points))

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

    def _walk(self) -> None:
        document, parts = self._document, self.drawing.parts
        above: dict[str, Element] = {}
        below: dict[str, list[str]] = {name: [] for name in self._links}
        for joint in self._joints.values():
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
        self.drawing.bolted = roots == ["world"] and all(j.get("type") != "floating" for j in above.values())
        pending = [(roots[0], np.eye(4), 0, True)]
        while pending:
            name, frame, parent, in_base = pending.pop()
            node = self._links[name]
            hinge = self._hinge(above[name], frame, in_base) if name in above else None
            inner = any(above[child].get("type") != "fixed" for child in below[name])
            visuals = partial(self._reader.shapes, node, "visual", frame)
            parts.append(
                Part(
                    replace(self._reader.read(node, frame, inner), hinge=hinge), parent, frame[:3, 3], visuals
                )
            )
            pending += [
                (child, frame @ document.origin(above[child]), len(parts) - 1, in_base and not hinge)
                for child in reversed(below.pop(name))
            ]
        if below:
            raise document.error(
                document.root, f"these links form a loop apart from the robot: {list(below)}"
            )

    def _hinge(self, joint: Element, frame: Array, in_base: bool) -> Hinge | None:
        document, drawing = self._document, self.drawing
        name, kind = document.text(joint, "name"), document.text(joint, "type")
        if abs(frame[:3, 3]).max() > MAX_SIZE_M:
            raise document.error(
                joint, f"{name} is over {MAX_SIZE_M:g} m from the base; write metres, not mm"
            )
        # `robot.base` says whether the base is free, so a floating joint from a `world` link adds nothing.
        if kind == "fixed" or (kind == "floating" and in_base):
            return None
        if kind not in ("revolute", "continuous", "prismatic"):
            raise document.error(joint, f"{name} must be revolute, continuous, prismatic or fixed")
        axis = frame[:3, :3] @ document.numbers(joint.find("axis"), "xyz", 3, "1 0 0")
        if not axis.any():
            raise document.error(joint, f"{name} has an axis of zero length; give its direction")
        low, high, effort, speed = (
            document.number(joint.find("limit"), figure, "0")
            for figure in ("lower", "upper", "effort", "velocity")
        )
        # Exporters write 0 and 0 when no limit was entered.
        bounded, slides = kind != "continuous" and (low, high) != (0, 0), kind == "prismatic"
        if bounded and low >= high:
            raise document.error(
                joint, f"{name} has lower={low:g} and upper={high:g}; lower must be the less"
            )
        if bounded and max(-low, high) > (MAX_SIZE_M if slides else 13):
            unit = "metres, not mm" if slides else "radians, not degrees"
            raise document.error(joint, f"{name} has limits of {low:g} to {high:g}; write {unit}")
        drawing.ratings[name] = effort, speed
        if (mimic := joint.find("mimic")) is not None:
            line = document.number(mimic, "offset", "0"), document.number(mimic, "multiplier", "1")
            drawing.ties[name] = Tie(document.text(mimic, "joint"), np.polynomial.Polynomial(line))
        elif words(name) & {"pin", "passive"}:
            drawing.pins.add(name)
        elif effort <= 0:
            drawing.unrated.add(name)
        unit_axis = vec3(axis / np.linalg.norm(axis))
        return Hinge(name, 0, vec3(frame[:3, 3]), unit_axis, (low, high) if bounded else None, slides=slides)
