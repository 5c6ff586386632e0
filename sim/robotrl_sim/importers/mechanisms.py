"""Tell a drawing's servos from its pins, and reduce each linkage to a curve from its servo to a hinge.

A crank and its rods then leave only their mass, on the link that held them: no engine has a loop to close.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Body, Hinge, Mimic
from robotrl.robot.linkage import Linkage
from robotrl.robot.sections import LinkageSection
from robotrl.types import Array
from robotrl_sim.importers.drawing import Closure, Drawing, Tie, locked

_STEP_RAD = 0.06  # between a curve's points
_MAX_LOOPS = 32
_CLOSED_M = 1e-6
_MOST_RATIO = 4.0  # a linkage is used until it gears up or down by this much, short of its dead points
_STROKE_RAD = math.pi  # of a servo that drives a slide, unless the config says
_BEARING_NM = 1e-4

Span = tuple[float, float] | None


class Transmission(NamedTuple):
    range_rad: Span  # the servo's
    linkage: Linkage | None


def reduce_mechanisms(
    drawing: Drawing, body: Body, owners: list[int], configured: Callable[[str], LinkageSection | None]
) -> tuple[Body, dict[str, Transmission]]:
    """The body without cranks and rods, and its servos by name."""
    if len(drawing.closures) > _MAX_LOOPS:
        raise InputError(f"a robot may have at most {_MAX_LOOPS} closed loops")
    return _Reduction(drawing, body, owners).finish(configured)


class _Reduction:
    def __init__(self, drawing: Drawing, body: Body, owners: list[int]) -> None:
        self._drawing, self._body, self._findings = drawing, body, drawing.findings
        self._hinges = {hinge.name: hinge for hinge in body.hinges.values()}
        self._pins, self._linkages, self._ties = (
            set(drawing.pins),
            dict(drawing.linkages),
            self._led_directly(),
        )
        self._gone = set[str]()  # cranks, rods and their pins
        closures = [Closure((owners[a], owners[b]), points) for (a, b), points in drawing.closures]
        for loop in self._joined(closures or list(self._guessed_closures())):
            self._open(loop)
        for leader in dict.fromkeys(tie.leader for tie in self._ties.values()):
            self._uncrank(leader)

    def finish(
        self, configured: Callable[[str], LinkageSection | None]
    ) -> tuple[Body, dict[str, Transmission]]:
        drawing, ties, gone = self._drawing, self._ties, self._gone
        driven = {linkage.hinge: servo for servo, linkage in self._linkages.items()}
        pins = self._pins - driven.keys() - ties.keys() - gone
        stiff = pins & drawing.stiff
        gone |= {name for name, tie in ties.items() if tie.leader in gone | stiff}
        body = locked(self._body, {name: drawing.assembled.get(name, 0.0) for name in gone | stiff}, gone)
        links, drives = list(body.links), dict[str, Transmission]()
        for index, hinge in body.hinges.items():
            name = hinge.name
            if name in ties:
                hinge = replace(hinge, mimic=self._mimic(name, pins), range_rad=None)
            elif name in pins:
                hinge = replace(hinge, friction_nm=_BEARING_NM)
            else:
                servo = driven.get(name, name)
                linkage = (
                    self._configured(body, hinge, configured(name))
                    or self._linkages.get(servo)
                    or self._rack(hinge)
                )
                drives[servo] = Transmission(hinge.range_rad, None)
                if linkage:
                    hinge, drives[servo] = self._ranged(body, hinge, servo, linkage)
            links[index] = replace(links[index], hinge=hinge)
        if not drives:
            raise InputError("no joint has a servo")
        for finding, names in {
            "pins with no servo, which swing free": pins - stiff,
            "pins with a spring or next to no range, so locked": stiff,
            "mimic joints, which have no servo": ties.keys() - gone,
        }.items():
            self._findings[finding] += [name for name in self._hinges if name in names]
        return Body(tuple(links)), drives

    def _led_directly(self) -> dict[str, Tie]:
        ties = dict(self._drawing.ties)
        for name in ties:
            for _ in range(len(ties)):
                if (tie := ties[name]).leader in ties:
                    ties[name] = Tie(ties[tie.leader].leader, tie.curve(ties[tie.leader].curve).cutdeg(8))
            if ties[name].leader in ties:
                raise InputError(f"{name} mimics itself, through other joints or none; one of them must lead")
        return ties

    def _mimic(self, name: str, pins: set[str]) -> Mimic:
        leader, curve = self._ties[name]
        if curve.trim(1e-9).degree() > 1 or leader in pins:
            raise InputError(
                f"{name} must follow a driven joint in proportion, and {leader} is none, or it does not"
            )
        return Mimic(leader, float(curve(1.0) - curve(0.0)), float(curve(0.0)))

    def _path(self, link: int) -> list[str]:
        """The hinges from a link up to the base."""
        hinge = self._body.links[link].hinge
        return [hinge.name, *self._path(hinge.parent)] if hinge else []

    def _in_loop(self, closure: Closure) -> set[str]:
        return set(self._path(closure.parts[0])) ^ set(self._path(closure.parts[1]))

    def _guessed_closures(self) -> Iterator[Closure]:
        """A rod hangs by a pin from a servo's crank, and its far end lies by a larger link that hangs by a pin too."""
        body, loose = self._body, self._pins | self._drawing.unrated
        for rod, hinge in body.hinges.items():
            crank, shapes = body.links[hinge.parent].hinge, body.links[rod].shapes
            if hinge.name not in loose or not crank or crank.name in loose or body.carried(rod)[1:]:
                continue
            # A rod's two eyes are alike, so the far one is as far past its middle.
            end = 2 * np.mean([shape.centre for shape in shapes], axis=0) - hinge.pivot
            gaps = {
                link: float(np.linalg.norm(np.cross(end - other.pivot, other.axis)))
                for link, other in body.hinges.items()
                if other.name in loose
                and crank.name not in self._path(link)
                and abs(np.dot(other.axis, hinge.axis)) > 0.99
                and body.carried_inertia(other.name) > 1.5 * body.carried_inertia(hinge.name)
                and math.dist(end, other.pivot) < 0.6 * math.dist(end, hinge.pivot)
            }
            if (
                gaps
                and gaps[link := min(gaps, key=lambda link: math.dist(end, body.hinges[link].pivot))] > 0.002
            ):
                self._findings[
                    "a URDF cannot say where a rod ends, so each is pinned where it lies at zero"
                ].append(f"{body.links[rod].name} to {body.links[link].name}")
                yield Closure((rod, link), np.array([end, end]))

    def _joined(self, closures: list[Closure]) -> list[list[Closure]]:
        """Closures that share a pin make one linkage."""
        groups: list[list[Closure]] = []
        for closure in closures:
            own = self._in_loop(closure) & (self._pins | self._drawing.unrated)
            meets = [any(own & self._in_loop(other) for other in group) for group in groups]
            joined = [other for group, met in zip(groups, meets, strict=True) if met for other in group]
            groups = [group for group, met in zip(groups, meets, strict=True) if not met] + [
                [*joined, closure]
            ]
        return groups

    def _open(self, loop: list[Closure]) -> None:
        body, names = (
            self._body,
            [name for name in self._hinges if any(name in self._in_loop(each) for each in loop)],
        )
        if not names:
            return
        pins = [name for name in names if name in self._pins | self._drawing.unrated]
        output = max(pins or names, key=body.carried_inertia)
        carrying = [name for name in names if name in self._path(body.index(output))[1:]]
        cranks = [name for name in names if name not in (*pins, *carrying)]
        if (
            not pins
            or len(cranks) > 1
            or len(carrying) > 1
            or set(carrying) & set(pins)
            or not cranks + carrying
        ):
            raise InputError(
                f"the loop of {', '.join(names)} is not one servo that drives one joint by rods. "
                "Name the joints that have no motor under robot.passive"
            )
        servo = (cranks + carrying)[0]
        above = self._hinges[carrying[0]] if cranks and carrying else None
        span = None if above else self._hinges[servo].range_rad
        angles, outputs = self._swept(loop, servo, span, [output, *(pin for pin in pins if pin != output)])
        self._pins.update(pins)
        for name in {*pins, *cranks} - {output}:
            self._gone.update(body.hinges[link].name for link in body.carried(body.index(name)))
        self._findings["pins in a linkage, which have no servo"] += pins
        if not cranks:
            line = np.polynomial.Polynomial.fit(angles, outputs, 1).convert()
            if abs(line(angles) - outputs).max() > 0.02:
                raise InputError(
                    f"{output} must follow {servo} in proportion, as in a parallelogram, and it does not"
                )
            self._ties[output] = Tie(servo, line)
            return
        coupling = 0.0
        if above:
            crank = self._hinges[servo]
            coupling = round(float(np.dot(crank.axis, above.axis)), 3)
            apart_m = np.linalg.norm(np.cross(np.subtract(crank.pivot, above.pivot), above.axis))
            if abs(coupling) != 1 or apart_m > 0.001:
                raise InputError(
                    f"{servo} drives {output} across {above.name}, so it must lie on that joint's axis, "
                    f"and it is {1000 * apart_m:.0f} mm off. Such a five-bar linkage is not read"
                )
            angles = angles - coupling * self._drawing.assembled.get(above.name, 0.0)
        self._link(servo, output, angles, outputs, above.name if above else None, coupling)

    def _link(
        self, servo: str, hinge: str, angles: Array, outputs: Array, above: str | None, coupling: float
    ) -> None:
        order = np.argsort(outputs)
        curve = tuple(outputs[order].tolist()), tuple(angles[order].tolist())
        self._linkages[servo] = Linkage(hinge, *curve, above, coupling)

    def _swept(self, loop: list[Closure], servo: str, span: Span, pins: list[str]) -> tuple[Array, Array]:
        """The servo's angles and the first pin's, each way from as drawn, for as long as the loop moves freely."""
        drawn = self._drawing.assembled
        start, nudges = drawn.get(servo, 0.0), 1e-7 * np.eye(len(pins) + 1, len(pins))

        def closed(angle: float, guess: Array) -> Array | None:
            for _ in range(20):
                angles = {**drawn, servo: angle, **dict(zip(pins, (guess + nudges).T, strict=True))}
                frames = self._body.frames(angles)
                ends = [
                    [frames[link][0] @ at + frames[link][1] for link, at in zip(*each, strict=True)]
                    for each in loop
                ]
                gaps = np.hstack([np.broadcast_to(one - other, (len(nudges), 3)) for one, other in ends])
                step = np.linalg.lstsq((gaps[:-1] - gaps[-1]).T / 1e-7, gaps[-1], rcond=1e-4)[0]
                # A planar loop's two ends may lie a little apart along its axes, which no pin can fix.
                if abs(step).max() < _CLOSED_M and np.linalg.norm(gaps[-1]) < 0.002:
                    return guess
                guess = guess - step / max(abs(step).max() / 0.3, 1)
            return None

        first = closed(start, np.array([drawn.get(pin, 0.0) for pin in pins]))
        found = {} if first is None else {start: first[0]}
        for way, end in zip((-1, 1), span or (start - math.pi, start + math.pi), strict=True):
            pose, slope = first, np.zeros(len(pins))
            for count in range(1, math.ceil(way * (end - start) / _STEP_RAD) + 1):
                angle = start + way * count * _STEP_RAD
                if pose is None or (after := closed(angle, pose + slope)) is None:
                    break
                if after[0] * slope[0] < pose[0] * slope[0] or not _gears_well(
                    after[0] - pose[0], self._hinges[pins[0]]
                ):
                    break
                pose, slope, found[angle] = after, after - pose, after[0]
        angles, outputs = np.array(sorted(found.items())).reshape(-1, 2).T
        if len(angles) < 3 or np.ptp(np.sign(np.diff(outputs))):
            raise InputError(
                f"{servo} cannot move {pins[0]} from where it is drawn: the loop does not close there, or is at a dead "
                "point. Check the rods' ends, and that robot.passive names each pin"
            )
        return angles, outputs

    def _uncrank(self, leader: str) -> None:
        """A leader that moves next to nothing but through a mimic is the crank of that joint's linkage."""
        body, ties, crank = self._body, self._ties, self._hinges[leader]
        followers = [name for name, tie in ties.items() if tie.leader == leader]
        carried = {body.hinges[link].name for link in body.carried(body.index(leader))}
        output = max(followers, key=body.carried_inertia)
        if crank.slides or self._hinges[output].slides or leader in self._gone | self._pins:
            return
        if carried - {leader, *followers} or body.carried_inertia(output) < 4 * body.carried_inertia(leader):
            return
        curve = ties.pop(output).curve.trim(1e-9)
        angles = np.linspace(*crank.range_rad or (-math.pi, math.pi), 2 if curve.degree() == 1 else 60)
        if np.ptp(np.sign(np.diff(curve(angles)))) or not np.ptp(curve(angles)):
            raise InputError(
                f"{output} must keep turning one way over the range of {leader}, which it mimics"
            )
        self._link(leader, output, angles, curve(angles), None, 0.0)
        self._gone |= carried
        for name in set(followers) - carried - {output} if curve.degree() == 1 else ():
            ties[name] = Tie(
                output, ties[name].curve(np.polynomial.Polynomial([-curve.coef[0], 1]) / curve.coef[1])
            )

    def _configured(self, body: Body, hinge: Hinge, section: LinkageSection | None) -> Linkage | None:
        if section is None:
            return None
        above = body.links[hinge.parent].hinge if section.coupling else None
        return Linkage(hinge.name, *section.curve(), above.name if above else None, section.coupling)

    def _rack(self, hinge: Hinge) -> Linkage | None:
        if not hinge.slides:
            return None
        if not hinge.range_rad:
            raise InputError(
                f"{hinge.name} slides without end; give it limits, or a ratio under robot.linkages"
            )
        self._findings[
            "a slide's stroke is taken to be half a turn of its servo (see robot.linkages)"
        ].append(hinge.name)
        return Linkage(hinge.name, (0.0, hinge.range_rad[1] - hinge.range_rad[0]), (0.0, _STROKE_RAD))

    def _ranged(self, body: Body, hinge: Hinge, servo: str, linkage: Linkage) -> tuple[Hinge, Transmission]:
        """The hinge and its servo, each within what the other and the linkage allow."""
        crank = self._hinges[servo].range_rad if servo != hinge.name else None
        # Two points are a ratio, which holds at any angle.
        curved = linkage.hinge_rad[:: len(linkage.hinge_rad) - 1] if len(linkage.hinge_rad) > 2 else None
        own = _common(
            hinge.range_rad,
            curved,
            None if linkage.coupling or not crank else linkage.to_hinge(np.array(crank)),
        )
        swing = np.zeros(1)
        if linkage.coupling:
            above = linkage.above or ""
            if (
                above not in self._path(self._body.index(hinge.name))
                or above in self._ties.keys() | self._drawing.pins
            ):
                raise InputError(
                    f"the linkage of {hinge.name} has a coupling, so it needs a driven joint above it"
                )
            swing = np.array(self._hinges[above].range_rad or (-math.pi, math.pi))
        reach = _common(crank, None if own is None else linkage.to_servo(np.array(own)[:, None], swing))
        if any(span and span[0] >= span[1] for span in (own, reach)):
            raise InputError(f"{hinge.name} has no angle within both its own limits and those of its linkage")
        across = f" across {linkage.above}" * bool(linkage.coupling)
        self._findings["driven through a linkage"].append(
            hinge.name + f" by {servo}" * (servo != hinge.name) + across
        )
        return replace(hinge, range_rad=own), Transmission(reach, linkage)


def _gears_well(moved: float, output: Hinge) -> bool:
    """For one step of the servo. A slide is judged as if on a pinion of 2 cm."""
    return 1 / _MOST_RATIO < abs(moved) / (0.02 if output.slides else 1) / _STEP_RAD < _MOST_RATIO


def _common(*spans: Array | tuple[float, ...] | None) -> Span:
    given = [span for span in spans if span is not None]
    return (float(max(map(np.min, given))), float(min(map(np.max, given)))) if given else None
