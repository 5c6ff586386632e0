"""Read an MJCF file into a Drawing. MuJoCo compiles it, so defaults, includes and frames mean what they do there."""

import math
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from robotrl.errors import InputError
from robotrl.files import read_limited
from robotrl.robot.body import Hinge, Link, Shape
from robotrl.robot.linkage import Linkage
from robotrl.types import Array, mat3, vec3
from robotrl_sim.importers.document import MAX_BYTES, MAX_ELEMENTS, Document, well_formed
from robotrl_sim.importers.drawing import (
    ENOUGH_SHAPES,
    LEFT_OUT,
    MAX_LINKS,
    MAX_SHAPES,
    MAX_SIZE_M,
    Closure,
    Drawing,
    Part,
    Tie,
)
from robotrl_sim.importers.meshes import hull, outline

_MAX_FILES = 100
_MAX_MESH_BYTES = 200_000_000
_NOT_READ = ("composite", "flexcomp", "flex", "plugin")
_MOST = {"body": MAX_LINKS, "joint": MAX_LINKS, "geom": 2 * MAX_SHAPES, "key": 1000, "": MAX_ELEMENTS}
_BACKLASH_RAD = 0.1  # a pin with less range than this only stands for play in the gears
_JOINT, _GEOM = mujoco.mjtJoint, mujoco.mjtGeom

mujoco.set_mju_user_warning(lambda _: None)


def read_mjcf(path: Path) -> Drawing:
    _Survey(path)
    try:
        alias = f"{path}.xml"  # MuJoCo reads no other ending, not even .mjcf or .XML
        spec = mujoco.MjSpec.from_file(alias, include={alias: well_formed(path.read_bytes())})
        drawing = Drawing(spec.modelname if spec.modelname != "MuJoCo Model" else path.stem)
        _strip(spec, path, drawing)
        with warnings.catch_warnings(action="ignore"):  # they are about simulating it there
            model = spec.compile()
    except ValueError as error:
        raise InputError(f"{path}: {' '.join(str(error).removeprefix('Error:').split())}") from None
    try:
        return _Reader(model, drawing).drawing
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class _Survey:
    """Refuses, before MuJoCo sets to work, what would take it long."""

    def __init__(self, path: Path) -> None:
        self._folder, self._files, self._bytes, self._counts = path.parent, 0, 0, dict.fromkeys(_MOST, 0.0)
        document = self._open(path)
        if (tag := document.root.tag) != "mujoco":
            cure = "; give a URDF as `urdf`" * (tag == "robot")
            raise document.error(document.root, f"an MJCF file starts with <mujoco>, not <{tag}>{cure}")
        self._visit(document, document.root, 1)

    def _open(self, path: Path) -> Document:
        data = read_limited(path, MAX_BYTES)
        self._files, self._bytes = self._files + 1, self._bytes + len(data)
        if self._files > _MAX_FILES or self._bytes > MAX_BYTES:
            raise InputError(
                f"{path}: the includes come to over {_MAX_FILES} files or {MAX_BYTES / 1e6:g} MB; "
                "does one include itself?"
            )
        return Document(path, data)

    def _visit(self, document: Document, node: Element, copies: float) -> None:
        if node.tag in _NOT_READ:
            raise document.error(node, f"<{node.tag}> is not read; a robot is made of rigid bodies")
        if (
            node.tag == "hfield"
            and document.number(node, "nrow", "0") * document.number(node, "ncol", "0") > 1e7
        ):
            raise document.error(
                node, "this <hfield> has over ten million points; give the robot without its scene"
            )
        for tag in _MOST.keys() & {node.tag, ""}:
            self._counts[tag] += copies
            if self._counts[tag] > _MOST[tag]:
                raise document.error(
                    node, f"there are more than {_MOST[tag]} {f'<{tag}> ' * bool(tag)}elements"
                )
        if node.tag in ("include", "model") and "file" in node.attrib:
            name = node.attrib["file"].replace("\\", "/")
            places = [self._folder / name, document.path.parent / name]
            # MuJoCo looks for a model among the assets too, and names any file that it cannot find.
            if inner := next(filter(Path.is_file, places), None):
                other = self._open(inner)
                attached = len(document.root.findall(".//attach")) * (node.tag == "model")
                self._visit(other, other.root, copies * max(attached, 1))
        for child in node:
            self._visit(
                document,
                child,
                copies * (max(document.number(node, "count"), 1) if node.tag == "replicate" else 1),
            )


def _strip(spec: Any, path: Path, drawing: Drawing) -> None:
    """Leave out what is only for show, so that it need be neither there nor read."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    meshes = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    files = {
        name: path.parent / spec.meshdir / m.file.replace("\\", "/") for name, m in meshes.items() if m.file
    }
    lost = {name for name, file in files.items() if not file.is_file()}
    for geom in spec.geoms:
        geom.contype |= geom.name in paired
    solids = [
        sum(bool(g.contype or g.conaffinity) and g.meshname not in lost for g in body.geoms)
        for body in spec.bodies
    ]
    geoms = [(body, n, geom) for body, n in zip(spec.bodies, solids, strict=True) for geom in body.geoms]
    for body, solid, geom in geoms:
        weighed = (
            body.explicitinertial
            and spec.compiler.inertiafromgeom != mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
        )
        weightless = weighed or geom.mass == 0 or (geom.density == 0 and math.isnan(geom.mass))
        for_show = weightless and not (geom.contype or geom.conaffinity)
        absent = geom.meshname in lost
        if for_show and absent:
            drawing.findings["visual meshes not found, and not needed"].append(files[geom.meshname].name)
        if (
            absent
            and not for_show
            and weightless
            and body.find_all("joint")[len(body.joints) :]
            and solid >= ENOUGH_SHAPES
        ):
            drawing.findings[LEFT_OUT].append(files[geom.meshname].name)
            for_show = True
        if geom.type == _GEOM.mjGEOM_HFIELD or (for_show and geom.meshname and (absent or solid)):
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for each in (*spec.geoms, *spec.sites, *spec.tendons, *spec.meshes):
        each.material = ""
    unused = [mesh for name, mesh in meshes.items() if name not in used]
    for each in (
        *unused,
        *spec.sensors,
        *spec.pairs,
        *spec.lights,
        *spec.skins,
        *spec.hfields,
        *spec.materials,
        *spec.textures,
    ):
        spec.delete(each)
    if sum(files[name].stat().st_size for name in used & files.keys() - lost) > _MAX_MESH_BYTES:
        raise InputError(
            f"{path}: its meshes come to over {_MAX_MESH_BYTES // 10**6} MB; export coarser ones"
        )
    # These are sizes that a file may ask for, and nothing here needs.
    spec.memory, spec.nuserdata, spec.nkey, spec.njmax, spec.nconmax, spec.nstack = -1, 0, 0, -1, -1, -1
    spec.compiler.LRopt.mode = mujoco.mjtLRMode.mjLRMODE_NONE
    # Placeholders are judged later, as a URDF's are.
    spec.compiler.balanceinertia, spec.compiler.fusestatic = True, False
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-12, 1e-14


class _Reader:
    def __init__(self, model: Any, drawing: Drawing) -> None:
        self._model, self.drawing, self._data = model, drawing, mujoco.MjData(model)
        moving = model.jnt_type != _JOINT.mjJNT_FREE
        if not moving.any():
            raise InputError("a robot needs moving joints")
        # The robot is the tree with the most joints. The rest is its scene.
        root = int(np.bincount(model.body_rootid[model.jnt_bodyid[moving]]).argmax())
        self._bodies = np.flatnonzero(model.body_rootid == root).tolist()
        self._scalar = np.isin(model.jnt_type, (int(_JOINT.mjJNT_HINGE), int(_JOINT.mjJNT_SLIDE)))
        self._names = [model.joint(joint).name or f"joint{joint}" for joint in range(model.njnt)]
        self._data.qpos[model.jnt_qposadr[self._scalar]] = 0
        mujoco.mj_kinematics(model, self._data)
        self._shift, self._parts = self._data.xpos[root].copy(), dict[int, int]()
        self._efforts = self._actuators()
        drawing.bolted = True
        for body in self._bodies:
            self._add(body, root)
        self._equalities()
        self._tendons()
        drawing.assembled = self._pose(model.qpos0)
        drawing.keyframes = {
            model.key(key).name or str(key): self._pose(model.key_qpos[key]) for key in range(model.nkey)
        }

    def _pose(self, qpos: Array) -> dict[str, float]:
        angles = zip(self._names, qpos[self._model.jnt_qposadr].tolist(), self._scalar, strict=True)
        return {name: angle for name, angle, scalar in angles if scalar and name in self.drawing.ratings}

    def _actuators(self) -> dict[int, float]:
        """Each actuated joint's greatest effort, or 0."""
        model, efforts, kinds = self._model, dict[int, float](), mujoco.mjtTrn
        for index in range(model.nu):
            limits = [abs(model.actuator_forcerange[index]).max()] * int(model.actuator_forcelimited[index])
            if model.actuator_ctrllimited[index] and not model.actuator_biasprm[index].any():
                limits.append(abs(model.actuator_ctrlrange[index] * model.actuator_gainprm[index, 0]).max())
            effort, target = (
                min(limits, default=0.0) * abs(model.actuator_gear[index, 0]),
                model.actuator_trnid[index, 0],
            )
            if kinds(model.actuator_trntype[index]) in (kinds.mjTRN_JOINT, kinds.mjTRN_JOINTINPARENT):
                efforts[int(target)] = float(effort or abs(model.jnt_actfrcrange[target]).max())
            elif model.actuator_trntype[index] != kinds.mjTRN_TENDON or not self._wrapped(target):
                raise InputError(
                    f"actuator {model.actuator(index).name or index} must drive a joint or a fixed tendon"
                )
        return efforts

    def _wrapped(self, tendon: int) -> dict[int, float]:
        """A fixed tendon's joints, with their coefficients."""
        model = self._model
        wraps = range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])
        fixed = (wrap for wrap in wraps if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT)
        return {
            int(model.wrap_objid[wrap]): float(model.wrap_prm[wrap]) for wrap in fixed if model.wrap_prm[wrap]
        }

    def _add(self, body: int, root: int) -> None:
        model, data, parts = self._model, self._data, self.drawing.parts
        name, origin = model.body(body).name or f"body{body}", data.xpos[body] - self._shift
        if abs(origin).max() > MAX_SIZE_M:
            raise InputError(f"{name} is over {MAX_SIZE_M:g} m from the base; write metres, not mm")
        joints = range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        # Joints that hold the whole robot, and have no motor, stand for its freedom to move.
        loose = [joint for joint in joints if body == root and joint not in self._efforts]
        if loose and (len(joints) > 1 or model.jnt_type[loose[0]] == _JOINT.mjJNT_FREE):
            joints, self.drawing.bolted = range(0), False
        hinges: list[Hinge | None] = [hinge for joint in joints for hinge in self._hinges(joint)]
        parent, nothing = self._parts.get(model.body_parentid[body], 0), mat3(np.zeros((3, 3)))
        # Each joint but the last moves a link of no mass. A root with joints needs a base to turn on.
        *between, last = [None] * (body == root or not hinges) + hinges
        for hinge in between:
            parts.append(
                Part(
                    Link(hinge.name if hinge else "world", hinge, 0.0, vec3(origin), nothing, ()),
                    parent,
                    origin,
                )
            )
            parent = len(parts) - 1
        geoms = np.flatnonzero(model.geom_bodyid == body)
        solid = (model.geom_contype[geoms] | model.geom_conaffinity[geoms]) != 0
        turn = data.ximat[body].reshape(3, 3)
        inertia = mat3(turn * model.body_inertia[body] @ turn.T)
        link = Link(
            name,
            last,
            float(model.body_mass[body]),
            vec3(data.xipos[body] - self._shift),
            inertia,
            self._shapes(geoms[solid]),
        )
        self._parts[body] = len(parts)
        parts.append(Part(link, parent, origin, partial(self._shapes, geoms[~solid])))

    def _hinges(self, joint: int) -> list[Hinge]:
        model, drawing, name = self._model, self.drawing, self._names[joint]
        span = (*model.jnt_range[joint].tolist(),) if model.jnt_limited[joint] else None
        slides, pivot = (
            model.jnt_type[joint] == _JOINT.mjJNT_SLIDE,
            vec3(self._data.xanchor[joint] - self._shift),
        )
        hinges = [Hinge(name, 0, pivot, vec3(self._data.xaxis[joint]), span, slides=bool(slides))]
        if span and not slides and max(map(abs, span)) > 13:
            raise InputError(
                f'{name} has a range of {span[0]:g} to {span[1]:g} rad; is <compiler angle="radian"> meant?'
            )
        if ball := not self._scalar[joint]:
            if joint in self._efforts:
                raise InputError(f"{name} is a ball joint with a motor; write it as a hinge for each servo")
            hinges = [
                Hinge(f"{name} {label}", 0, pivot, vec3(axis), None)
                for label, axis in zip("xyz", np.eye(3), strict=True)
            ]
        names = [hinge.name for hinge in hinges]
        drawing.ratings |= dict.fromkeys(names, (self._efforts.get(joint, 0.0), 0.0))
        if ball or (model.nu and joint not in self._efforts):
            drawing.pins.update(names)
        if ball or model.jnt_stiffness[joint] or (span and not slides and span[1] - span[0] < _BACKLASH_RAD):
            drawing.stiff.update(names)
        return hinges

    def _shapes(self, geoms: Array) -> tuple[Shape, ...]:
        model, shapes = self._model, []
        for geom in geoms:
            kind, (x, y, z) = (
                _GEOM(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower(),
                2 * model.geom_size[geom],
            )
            place = np.column_stack(
                [self._data.geom_xmat[geom].reshape(3, 3), self._data.geom_xpos[geom] - self._shift]
            )
            size = {"sphere": (x, x, x), "cylinder": (x, x, y), "capsule": (x, x, x + y)}.get(kind, (x, y, z))
            if max(size) > MAX_SIZE_M:
                raise InputError(
                    f"a geom of {model.body(model.geom_bodyid[geom]).name} measures {max(size):g} m. Sizes are in "
                    f'metres, up to {MAX_SIZE_M:g}; a mesh in millimetres needs scale="0.001 0.001 0.001"'
                )
            shape = Shape("sphere", vec3(size), vec3(place[:, 3]), mat3(place[:, :3]))
            if kind == "mesh":
                first, count = model.mesh_vertadr[mesh := model.geom_dataid[geom]], model.mesh_vertnum[mesh]
                shapes.append(hull(outline(model.mesh_vert[first : first + count].astype(float)), place))
            elif kind == "ellipsoid":
                shapes.append(hull(Shape("sphere", vec3(size), (0, 0, 0)).points(), place))
            elif kind != "plane":
                shapes.append(replace(shape, kind=kind))
        return tuple(shapes)

    def _equalities(self) -> None:
        model, data, drawing, kinds = self._model, self._data, self.drawing, mujoco.mjtEq
        for index in np.flatnonzero(model.eq_active0):
            ends, figures, kind = (
                [model.eq_obj1id[index], model.eq_obj2id[index]],
                model.eq_data[index],
                kinds(model.eq_type[index]),
            )
            if kind == kinds.mjEQ_JOINT:
                if self._names[ends[0]] in drawing.ratings:
                    self._tie(ends[0], ends[1], figures[:5])
                continue
            on_sites = model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE
            bodies = model.site_bodyid[ends].tolist() if on_sites else ends
            if kind in (kinds.mjEQ_CONNECT, kinds.mjEQ_WELD) and not all(
                body in self._parts for body in bodies
            ):
                continue  # a stand, or a part of the scene
            if kind != kinds.mjEQ_CONNECT:
                raise InputError(
                    f"equality {model.eq(index).name or index} is not read; only <connect> and <joint> are"
                )
            local = figures[:6].reshape(2, 3, 1)
            points = (
                data.site_xpos[ends]
                if on_sites
                else data.xpos[ends] + (data.xmat[ends].reshape(2, 3, 3) @ local)[..., 0]
            )
            drawing.closures.append(
                Closure((self._parts[bodies[0]], self._parts[bodies[1]]), points - self._shift)
            )

    def _tie(self, follower: int, leader: int, coefficients: Array) -> None:
        model, drawing, line = self._model, self.drawing, np.polynomial.Polynomial
        if leader < 0:
            drawing.pins.add(self._names[follower])
            drawing.stiff.add(self._names[follower])
            return
        own, leaders = model.qpos0[model.jnt_qposadr[[follower, leader]]]
        curve = (line(coefficients)(line([-leaders, 1])) + own).trim()
        if follower in self._efforts and leader not in self._efforts and curve.degree() == 1:
            follower, leader, curve = leader, follower, line([-curve.coef[0], 1]) / curve.coef[1]
        drawing.ties[self._names[follower]] = Tie(self._names[leader], curve)
        drawing.pins.discard(self._names[follower])

    def _tendons(self) -> None:
        """A motor on a fixed tendon drives the last of its joints, across the one before."""
        model, drawing = self._model, self.drawing
        for index in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON):
            wrapped = {
                self._names[j]: c for j, c in sorted(self._wrapped(model.actuator_trnid[index, 0]).items())
            }
            *above, name = [name for name in wrapped if name not in drawing.ties] or [""]
            if name not in drawing.pins or len(above) > 1:
                raise InputError(
                    f"actuator {model.actuator(index).name or index} must drive one joint of its own, "
                    "across one other at most"
                )
            drawing.pins.remove(name)
            if not wrapped.keys() & drawing.ties.keys():
                crossing = (above[0], wrapped[above[0]]) if above else (None, 0.0)
                drawing.linkages[name] = Linkage(name, (0.0, 1.0), (0.0, wrapped[name]), *crossing)
