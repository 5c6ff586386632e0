"""Find a robot's mesh files, and reduce each to a small convex hull."""

import os
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np

from robotrl.errors import InputError
from robotrl.robot.body import Shape, directions
from robotrl.types import Array, Vec3, mat3, vec3

MAX_BYTES = 100_000_000
_ARCHIVES = (".zip", ".zae", ".3mf", ".3dxml", ".gz", ".bz2")  # a small one can unpack to any size
_HULL_DIRECTIONS = 100
_MOST_HULLS = 4  # of a link; a CAD export has one for every screw
_LEVELS_UP = 4
_MAX_NAME = 1000
_MATCHED_PARTS = 10


def find_mesh(name: str, urdf: Path) -> Path | None:
    """Look beside the URDF and above it, where a ROS package keeps its meshes, whatever its folder is called."""
    if len(name) > _MAX_NAME:
        return None
    folder = urdf.resolve().parent
    scheme, _, rest = name.rpartition("://")
    # This path type reads both kinds of slash.
    written = PureWindowsPath(unquote(rest) if scheme else rest)
    parts = written.parts[bool(written.anchor) :]
    roots = [folder, *folder.parents[:_LEVELS_UP]]
    candidates = [folder / written.as_posix()]
    if scheme in ("package", "model"):
        candidates = [root.joinpath(*tail) for root in roots for tail in (parts[1:], parts)]
    elif written.anchor:
        # An absolute path from another computer: its end may still match.
        candidates += [
            root.joinpath(*parts[cut:]) for cut in range(len(parts))[-_MATCHED_PARTS:] for root in roots[:2]
        ]
    else:
        candidates.append(folder.parent.joinpath(*parts))
    return next(filter(os.path.isfile, candidates), None)  # Path.is_file raises on a name that is too long


def mesh_points(path: Path) -> Array:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB; export a coarser mesh")
    if path.suffix.lower() in _ARCHIVES:
        raise InputError(f"{path} is an archive; export the mesh as STL, OBJ or DAE")
    # Slow to import, and most robots need no mesh. PyBullet's own readers crash on a damaged file.
    import trimesh

    try:
        scene = trimesh.load_scene(path, skip_materials=True)
        mesh = (scene.convert_units("meters") if scene.units else scene).to_mesh()
        points = np.array(mesh.vertices, dtype=float)
    except Exception:  # each format's reader fails in its own way
        points = np.empty((0, 3))
    if len(points) < 4 or not np.isfinite(points).all():
        raise InputError(f"{path} cannot be read as a mesh; export it again as STL, OBJ or DAE")
    return points


def outline(points: Array) -> Array:
    """The outermost points in many directions. Collisions cost time for every vertex kept."""
    # Judged in a box scaled to a cube, a long thin part keeps points along its sides too.
    scaled = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    probes = np.vstack([directions(_HULL_DIRECTIONS), np.eye(3), -np.eye(3)])
    # One at a time: all at once would take gigabytes for a fine mesh.
    return np.asarray(points[np.unique([(scaled @ probe).argmax() for probe in probes])])


def hull(points: Array, place: Array) -> Shape:
    """`place` is the points' frame, as a transform."""
    middle = points.mean(axis=0)
    centre, vertices = vec3(place[:3, :3] @ middle + place[:3, 3]), tuple(map(vec3, points - middle))
    return Shape("hull", vec3(np.ptp(points, axis=0)), centre, mat3(place[:3, :3]), vertices)


def fewer_hulls(shapes: tuple[Shape, ...], pivot: Vec3 | None) -> tuple[Shape, ...]:
    """Each small hull joins the large one whose box it swells least.

    At the end of a limb, which turns about `pivot`, the outermost stays as it is and the rest become one.
    """
    hulls = [shape for shape in shapes if shape.kind == "hull"]
    if len(hulls) <= _MOST_HULLS:
        return shapes
    kept, count = [shape for shape in shapes if shape.kind != "hull"], _MOST_HULLS
    if pivot is not None:
        hulls.sort(key=lambda shape: np.linalg.norm(shape.points() - pivot, axis=1).max())
        kept, count = [*kept, hulls.pop()], 1
    clouds = sorted((shape.points() for shape in hulls), key=lambda points: -np.ptp(points, axis=0).prod())
    groups = [[points] for points in clouds[:count]]
    low, high = (np.array([pick(group[0], axis=0) for group in groups]) for pick in (np.min, np.max))
    for points in clouds[count:]:
        lower, higher = np.minimum(low, points.min(axis=0)), np.maximum(high, points.max(axis=0))
        best = int(((higher - lower).prod(axis=1) - (high - low).prod(axis=1)).argmin())
        low[best], high[best] = lower[best], higher[best]
        groups[best].append(points)
    return (*kept, *(hull(outline(np.vstack(group)), np.eye(4)) for group in groups))
