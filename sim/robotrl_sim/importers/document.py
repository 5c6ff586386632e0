"""A robot's file as XML, with errors that name the line."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import from_rpy
from robotrl.types import Array

MAX_BYTES = 5_000_000
MAX_DEPTH = 50
MAX_ELEMENTS = 200_000
XACRO = "this is a xacro template, which is run only from a file with .xacro in its name"


class Document:
    def __init__(self, path: Path, data: bytes, expanded: bool = False) -> None:
        """If it was `expanded` from a xacro, its lines are not the file's."""
        self.path, self._expanded = path, expanded
        self.doubtful: list[str] = []  # where an rpy could be either radians or degrees
        self._lines: dict[Element, int] = {}
        self.root = self._parse(data)

    def error(self, node: Element, message: str) -> InputError:
        return InputError(f"{self.path}, {self._where(node)}: {message}")

    def _where(self, node: Element) -> str:
        if not self._expanded:
            return f"line {self._lines[node]}"
        top = next((top for top in self.root if node in top.iter()), self.root)
        return f"{top.tag} {top.get('name', '')}"

    def text(self, node: Element, attribute: str) -> str:
        if not (value := node.get(attribute, "").strip()):
            raise self.error(node, f'<{node.tag}> needs {attribute}="…"')
        return value

    def child(self, node: Element, tag: str) -> Element:
        if (found := node.find(tag)) is None:
            raise self.error(node, f"<{node.tag}> needs a <{tag}> inside it")
        return found

    def numbers(self, node: Element | None, attribute: str, count: int, default: str | None = None) -> Array:
        if default is not None and (node is None or attribute not in node.attrib):
            return np.array(default.split(), dtype=float)
        assert node is not None
        text = self.text(node, attribute)
        try:
            values = [float(word) for word in text.split()]
        except ValueError:
            values = []
        if len(values) != count or not all(math.isfinite(v) and abs(v) < 1e20 for v in values):
            cure = f"write {count} finite number(s), with decimal points and spaces between"
            raise self.error(node, f'{attribute}="{text[:60]}": {XACRO if "$" in text else cure}')
        return np.array(values)

    def number(self, node: Element | None, attribute: str, default: str | None = None) -> float:
        return float(self.numbers(node, attribute, 1, default)[0])

    def origin(self, node: Element) -> Array:
        """The node's <origin> as a 4×4 transform."""
        origin = node.find("origin")
        transform = np.eye(4)
        transform[:3, :3] = from_rpy(*self._radians(origin))
        transform[:3, 3] = self.numbers(origin, "xyz", 3, "0 0 0")
        return transform

    def _radians(self, origin: Element | None) -> list[float]:
        angles: list[float] = self.numbers(origin, "rpy", 3, "0 0 0").tolist()
        if origin is None:
            return angles
        if any(map(_in_degrees, angles)):
            meant = " ".join(f"{math.radians(angle):.5g}" for angle in angles)
            raise self.error(
                origin, f'rpy="{origin.attrib["rpy"][:60]}" looks like degrees; write radians: rpy="{meant}"'
            )
        if any(angle and angle.is_integer() for angle in angles):
            self.doubtful.append(self._where(origin))
        return angles

    def _parse(self, data: bytes) -> Element:
        builder, parser, open_tags = TreeBuilder(), expat.ParserCreate(), []

        def refuse(message: str) -> None:
            raise InputError(f"{self.path}, line {parser.CurrentLineNumber}: {message}")

        def start(tag: str, attributes: dict[str, str]) -> None:
            open_tags.append(tag)
            if len(open_tags) > MAX_DEPTH:
                refuse(f"elements are nested more than {MAX_DEPTH} deep")
            if len(self._lines) == MAX_ELEMENTS:
                refuse(f"there are more than {MAX_ELEMENTS} elements")
            self._lines[builder.start(tag, attributes)] = parser.CurrentLineNumber

        parser.StartElementHandler = start
        parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
        parser.EntityDeclHandler = lambda *_: refuse("XML entities are not read; write their values out")
        # Like an entity, a default would be written out anew for every element.
        parser.AttlistDeclHandler = lambda *_: refuse("<!ATTLIST> is not read; write its defaults out")
        try:
            parser.Parse(well_formed(data), True)
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InputError(f"{self.path}: {error}. Fix the XML there, and save it as UTF-8") from None
        return builder.close()


def well_formed(data: bytes) -> bytes:
    """People rule comments with dashes, and put a licence before the declaration. Lines keep their numbers."""
    data = re.sub(rb"(?s)<!--.*?(?:-->|$)", lambda comment: b"\n" * comment[0].count(b"\n"), data)
    return re.sub(rb"\A(\xef\xbb\xbf|)(\s+)(<\?xml\s[^>]*>)", rb"\1\3\2", data)


def _in_degrees(angle: float) -> bool:
    """In radians nobody writes a whole number past half a turn, and only summed right angles pass a full one."""
    if angle.is_integer():
        return abs(angle) > math.pi
    return abs(angle) > math.tau and abs(math.remainder(angle, math.pi / 2)) > 0.01
