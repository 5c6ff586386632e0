"""A run's folder. The journal is the record; the config, policy and report files are made from it."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import TypeAdapter

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.files import parse_json, write_whole
from robotrl.policies.skills.format import POLICY_FORMAT
from robotrl.robot.state import Layout
from robotrl.robot.terrain import Ground
from robotrl.store.arrays import opened, read_arrays, write_arrays
from robotrl.store.journal import Journal, read_lines
from robotrl.store.records import FORMAT, RECORD, Estimate, Header, Record, Tried
from robotrl.types import Array

JOURNAL = "journal.jsonl"
WEIGHTS, REJECTED, CHECKPOINT = "weights.npz", "rejected.npz", "checkpoint.npz"
TRAJECTORY_FORMAT = 1
_MAX_UNPACKED_BYTES = 200_000_000  # of a trajectory that was compressed
_MAX_CHECKPOINT_BYTES = 10**10
_ARRAYS = ("times", "observations", "requested", "applied", "noise", "rewards", "decisions")
_GROUND = TypeAdapter(Ground)


class RunFolder:
    """Reading takes no lock, and runs nothing that the folder names."""

    def __init__(self, path: Path) -> None:
        self.path = path
        header = next(self.records(), None) if (path / JOURNAL).is_file() else None
        if not isinstance(header, Header):
            raise InputError(f"{path} holds no run; give a folder that `robotrl train` wrote")
        self.header = header

    @property
    def config_file(self) -> Path:
        """It may be gone."""
        was, calibration = self.header.config_file, self.header.config["hardware"]["calibration"]
        # A copy that has its own calibration must not get the original's by way of the original's config.
        together = calibration and Path(calibration).is_relative_to(Path(was).parent)
        if together and self.locate(calibration) != Path(calibration):
            return self._from_run(self.header.config_from_run)
        return self.locate(was)

    def locate(self, stored: str) -> Path:
        """A path from the header. If the project was moved or copied, its file here comes before the original's."""
        path, was = Path(stored), Path(self.header.config_file)
        beside = self._from_run(self.header.files_from_run.get(stored, ""))
        if beside.is_file():
            return beside
        if not self.header.config_from_run:
            return path
        now = self._from_run(self.header.config_from_run)
        here = Path(os.path.normpath(now.parent / os.path.relpath(path, was.parent)))
        carried = now.is_file() and (here.exists() or path.is_relative_to(was.parent))
        return here if carried or here.is_file() else path

    def _from_run(self, relative: str) -> Path:
        return Path(os.path.normpath(self.path.resolve() / relative))

    def records(self) -> Iterator[Record]:
        for number, line in read_lines(self.path / JOURNAL):
            try:
                # A searcher may keep data of any shape.
                data = (
                    json.loads(line)
                    if line.startswith(b'{"type":"checkpoint"')
                    else parse_json(line.decode("utf-8-sig"))
                )
                if number == 1 and data["format"] > FORMAT:
                    raise InputError(f"{self.path} has format {data['format']}; upgrade robotrl to open it")
                record = RECORD.validate_python(data)
                if isinstance(record, Estimate) and (
                    number == 1 or len(record.params) != len(self.header.parameters)
                ):
                    raise ValueError("an estimate of another policy")
                yield record
            except (ValueError, KeyError, TypeError, RecursionError):
                raise InputError(
                    f"{self.path / JOURNAL}, line {number} is damaged; restore the file, or cut it before that line"
                ) from None

    def trace(self, result: Tried) -> Trace:
        trace = read_trace(path := self.path / "trajectories" / result.file_name)
        if (joints := self.header.model.joints) and trace.applied.shape[1] != len(joints):
            raise InputError(f"{path} is of another robot; restore it")
        return trace

    def with_weights(self, params: Array) -> Array:
        """These named parameters, then the weights that the run has learnt so far."""
        if not (count := self.header.weights):
            return params
        weights = read_arrays(path := self.path / WEIGHTS, 8 * count).get("weights", np.zeros(0))
        if weights.shape != (count,) or weights.dtype != np.float32 or not np.isfinite(weights).all():
            raise InputError(f"{path} is not this run's network; restore it")
        return np.append(self.header.named(params), weights).astype(float)


def read_trace(path: Path) -> Trace:
    with opened(path, _MAX_UNPACKED_BYTES, TRAJECTORY_FORMAT) as arrays:
        sizes = dict(zip(map(str, arrays["channels"]), map(int, arrays["sizes"]), strict=True))
        layout = Layout(sizes, own_north="own_north" in arrays)
        ground = _GROUND.validate_json(str(arrays["ground"])) if "ground" in arrays else None
        frames = {}
        if "frames" in arrays:
            if (images := arrays["frames"]).dtype != np.uint8 or images.shape[3:] != (3,):
                raise ValueError("its frames are no images")
            steps = np.arange(len(arrays["times"]))[arrays["frame_steps"]]
            frames = dict(zip(steps.tolist(), images, strict=True))
        trace = Trace(layout, **{name: arrays[name] for name in _ARRAYS}, ground=ground, frames=frames)
        steps, _ = trace.applied.shape
        shapes = (trace.times.shape, trace.observations.shape, trace.requested.shape)
        if shapes != ((steps + 1,), (steps + 1, layout.size), trace.applied.shape):
            raise ValueError("its arrays do not fit together")
    return trace


def write_trace(path: Path, trace: Trace, compressed: bool = False) -> None:
    data, sizes = io.BytesIO(), trace.layout.sizes
    arrays = {name: getattr(trace, name) for name in _ARRAYS}
    if sizes.keys() >= {"location", "heading"} and not trace.layout.has_pose:
        arrays["own_north"] = True
    if trace.ground:
        arrays["ground"] = _GROUND.dump_json(trace.ground).decode()
    if trace.frames:
        arrays |= {"frame_steps": list(trace.frames), "frames": list(trace.frames.values())}
    save = np.savez_compressed if compressed else np.savez
    save(data, format=TRAJECTORY_FORMAT, channels=list(sizes), sizes=list(sizes.values()), **arrays)
    write_whole(path, data.getvalue())


class RunWriter(RunFolder):
    """The one process that may add to a run."""

    def __init__(self, path: Path, journal: Journal) -> None:
        super().__init__(path)
        self._journal = journal

    def append(self, record: Record) -> None:
        # A simulated trial that a power cut loses is only run again, so its round's last record syncs it.
        synced = self.header.on_port or not isinstance(record, Tried)
        self._journal.append(record.model_dump(mode="json"), synced)

    def save_trace(self, result: Tried, trace: Trace) -> None:
        (self.path / "trajectories").mkdir(exist_ok=True)
        # A game's images are mostly empty.
        small = self.header.weights and trace.observations.nbytes < _MAX_UNPACKED_BYTES / 2
        write_trace(self.path / "trajectories" / result.file_name, trace, bool(small))

    def save_weights(self, params: Array, name: str) -> None:
        write_arrays(self.path / name, {"weights": params[len(self.header.parameters) :].astype(np.float32)})

    def save_checkpoint(self, arrays: dict[str, Any]) -> None:
        write_arrays(self.path / CHECKPOINT, arrays)

    def checkpoint(self) -> dict[str, Any]:
        """Empty if there is none."""
        try:
            return (
                read_arrays(path, _MAX_CHECKPOINT_BYTES) if (path := self.path / CHECKPOINT).exists() else {}
            )
        except InputError:
            raise self.bad_checkpoint() from None

    def bad_checkpoint(self) -> InputError:
        return InputError(
            f"{self.path / CHECKPOINT} is damaged, or another run's; restore it, or delete it to learn again "
            "from the start"
        )

    def drop_checkpoint(self) -> None:
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def save_config(self) -> None:
        if not (self.path / "config.yaml").exists():
            text = yaml.safe_dump(self.header.config, sort_keys=False, allow_unicode=True)
            write_whole(self.path / "config.yaml", f"# A record: editing it changes no run.\n{text}".encode())

    def save_policy(self, params: Array) -> None:
        header = self.header
        if header.weights:
            self.save_weights(params, WEIGHTS)
        policy = {
            "format": POLICY_FORMAT,
            "robot": header.config["robot"],
            "joints": header.model.names,
            "policy": header.config["policy"],
            "files": header.policy_files,
            "params": header.space.named(params),
            "units": {item.name: item.unit for item in header.parameters},
            **({"weights": WEIGHTS} if header.weights else {}),
        }
        write_whole(self.path / "policy.json", json.dumps(policy, indent=2).encode() + b"\n")


def refuse_if_taken(path: Path) -> None:
    """A journal that lacks a whole first line is left by a run that never began, and holds nothing."""
    if path.exists() and (not path.is_dir() or any(entry.name != JOURNAL for entry in path.iterdir())):
        raise _taken(path)


@contextmanager
def create_run(path: Path, header: Header) -> Iterator[RunWriter]:
    refuse_if_taken(path)
    path.mkdir(parents=True, exist_ok=True)
    with closing(Journal(path / JOURNAL)) as journal:
        if journal.size:
            raise _taken(path)
        robot = header.config["robot"]
        files = filter(None, (header.config["hardware"]["calibration"], robot["urdf"], robot.get("mjcf")))
        from_run = {
            "config_from_run": os.path.relpath(header.config_file, path.resolve()),
            "files_from_run": {file: os.path.relpath(file, path.resolve()) for file in files},
        }
        journal.append(header.model_dump(mode="json") | from_run)
        yield RunWriter(path, journal)


@contextmanager
def reopen_run(path: Path) -> Iterator[RunWriter]:
    RunFolder(path)
    with closing(Journal(path / JOURNAL)) as journal:
        # Half-written files of a writer that was killed.
        for draft in [
            *path.glob(".policy.json.*.part"),
            *path.glob(".*.npz.*.part"),
            *path.glob("trajectories/.*.part"),
        ]:
            draft.unlink()
        yield RunWriter(path, journal)


def _taken(path: Path) -> InputError:
    return InputError(f"{path} already exists and is never overwritten; choose another --out, or resume it")
