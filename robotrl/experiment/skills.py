"""Cut demonstrations into a folder of skills, and improve one of them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from robotrl.config.source import Source
from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.experiment import runs
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.reward import result_traces
from robotrl.experiment.rooms import Setting, own_source
from robotrl.experiment.target import ExecutionTarget
from robotrl.learn.hierarchy.acquisition import acquire
from robotrl.learn.hierarchy.changepoints import PERIOD_S
from robotrl.learn.hierarchy.segments import Segment, evenly, segments
from robotrl.operator import Operator
from robotrl.policies.demonstration import MAX_S, Demonstration, read_demonstration
from robotrl.policies.skills.format import FILE, read_skills, skill_file
from robotrl.policies.skills.movement import SETTLE_S
from robotrl.policies.skills.practice import movements
from robotrl.policies.skills.workspace import Workspace
from robotrl.robot.spec import RobotModel, RobotSpec
from robotrl.robot.state import Layout, States
from robotrl.store.folder import RunFolder, read_trace
from robotrl.store.skills import Cut, Shown, SkillFolder
from robotrl.store.summary import Summary
from robotrl.types import Array, Json

MAX_DEMONSTRATIONS = 200
_OF_A_RUN = 5  # its trials are much alike
_DRAWN_EVERY = 2
_LONGER = 1.5  # a skill may take so much longer than it was shown to, from a far start or as searched


def learn_skills(
    config: str | Path,
    demonstrations: Sequence[str | Path],
    policies: Mapping[str, str | Path],
    out: str | Path | None,
    overrides: Overrides,
    operator: Operator,
    reported: bool,
) -> Json:
    if not (demonstrations or policies) or len(demonstrations) > MAX_DEMONSTRATIONS:
        raise InputError(
            f"name from 1 to {MAX_DEMONSTRATIONS} demonstrations, or a learnt policy with --policy"
        )
    setting = Setting.of(Source.open(config), overrides)
    model, notes = setting.experiment.model, list[str]()
    folder = SkillFolder(runs.new_folder(out, f"{setting.source.file.stem}-skills"))
    given = [read_skills(skill_file(path)).named(name) for name, path in policies.items()]
    recordings = [each for path in demonstrations for each in _recordings(Path(path), model, notes)]
    shown: list[Shown] = []
    if recordings:
        layout = Layout({"position": len(model.joints)} | model.object_channels)
        space, readings = Workspace(model, layout), [evenly(each.states(model)) for _, each in recordings]
        chains = [segments(space, values) for values in readings]
        cut, labels = acquire(RobotSpec(model, setting.experiment.spec.period_s, layout), chains)
        given.insert(0, cut)
        each_ones = zip(recordings, readings, chains, labels, strict=True)
        shown = [_shown(space, name, values, chain, own) for (name, _), values, chain, own in each_ones]
        if rare := sum(label is None for chain in labels for label in chain):
            notes.append(f"{rare} segments are like too few others to be skills, and are left out")
    known = given[0]
    for each in given[1:]:
        if each.joints != known.joints:
            raise InputError(f"{next(iter(each.skills))} was learnt on another robot")
        known |= each
    if policies:
        loaded = setting.skills(known)
        known = known.model_copy(
            update={"skills": dict(zip(loaded.names, (e.skill for e in loaded.loaded), strict=True))}
        )
    for note in notes:
        operator.say(f"Note: {note}")
    folder.save(FILE, known)
    folder.save(
        "origin.json", setting.origin_for(folder.path, demonstrations=tuple(shown), notes=tuple(notes))
    )
    return {
        "folder": str(folder.path),
        "demonstrations": [each.name for each in shown],
        "cuts_s": [each.cuts_s for each in shown],
        "segments": [[cut.model_dump(mode="json") for cut in each.segments] for each in shown],
        "skills": {
            name: skill.abstraction.model_dump(mode="json")
            | {
                "shown": sum(cut.skill == name for each in shown for cut in each.segments),
                "command": skill.command,
            }
            for name, skill in known.skills.items()
        },
        "notes": notes,
        "report": str(runs.write_report([folder.path])) if reported else None,
    }


def practise(
    folder: SkillFolder,
    name: str,
    overrides: Overrides,
    out: str | Path | None,
    config_file: str | Path | None,
    target: ExecutionTarget,
) -> Summary:
    """An ordinary run, whose result replaces the skill's parameters if it is a clear gain."""
    known = folder.skills()
    source, earlier = own_source(folder, config_file, target.port is not None)
    source.update(earlier)
    chain, skill, config = movements(known, name), known.skills[name], source.config()
    if not skill.termination:
        raise InputError(f"{name} has no termination condition to be scored by")
    duration_s = round(sum(_LONGER * each["duration_s"] + SETTLE_S for each in chain) + 1, 1)
    task = {"name": "practise", "duration_s": duration_s, "frame": skill.abstraction.frame}
    objects = (config.task.model_extra or {}).get("objects") or _own_objects(source)
    source.set("task", task | {"termination": skill.termination.model_dump(mode="json"), "objects": objects})
    source.set("policy", {"name": "skill", "skills": str((folder.path / FILE).resolve()), "skill": name})
    source.set("search", {"method": "cma-es", "trials": 60, "seed": config.search.seed})
    summary = runs.train(source, overrides, runs.new_folder(out, f"practise-{name}"), target, True)
    if is_kept(summary):
        stored = known.policies[skill.policy]
        better = stored.model_copy(
            update={"params": dict(zip(stored.params, summary.values.tolist(), strict=True))}
        )
        folder.outdate([own for own, each in known.skills.items() if each.policy == skill.policy])
        folder.save(FILE, known.model_copy(update={"policies": known.policies | {skill.policy: better}}))
    return summary


def is_kept(practice: Summary) -> bool:
    return bool(practice.verdict and practice.verdict.outcome == "gain" and not practice.verdict.rejected)


def _own_objects(source: Source) -> Json:
    """Those that a user's task has by default."""
    return Setting.of(source, None).experiment.task.options.model_dump(mode="json").get("objects") or {}


def _recordings(path: Path, model: RobotModel, notes: list[str]) -> Iterator[tuple[str, Demonstration]]:
    still: list[str] = []
    if path.is_dir():
        if not (traces := result_traces(RunFolder(path))[:_OF_A_RUN]):
            raise InputError(f"{path} has no verdict trials; finish it with `robotrl resume`")
        found = [(f"{path}, trial {n}", _of_a_trace(path, trace, model)) for n, trace in enumerate(traces, 1)]
    elif path.suffix.lower() == ".npz":
        found = [(str(path), _of_a_trace(path, read_trace(path), model))]
    else:
        try:
            found = [(str(path), read_demonstration(path, model, still))]
        except InputError as error:
            raise InputError(error.message) from None
    if still:
        notes.append(f"{path} has no column for {', '.join(still)}, so that is taken to stay at home")
    if lacking := found[0][1].lacking(model):
        notes.append(
            f"{path} has no readings of {', '.join(lacking)}, so they are taken to be as in the config"
        )
    yield from found


def _of_a_trace(path: Path, trace: Trace, model: RobotModel) -> Demonstration:
    sizes = trace.layout.sizes
    fits = all(sizes.get(channel, size) == size for channel, size in model.object_channels.items())
    if (
        trace.applied.shape[1] != len(model.joints)
        or sizes.get("position", 0) not in (0, len(model.joints))
        or not fits
    ):
        raise InputError(f"{path} is of another robot")
    if not (0.1 <= trace.times[-1] <= MAX_S and (np.diff(trace.times) >= 0).all()):
        raise InputError(f"{path} lasts {trace.times[-1]:g} s, and must last from 0.1 to {MAX_S:g}")
    # Hobby servos are taken to be where they were told.
    angles = trace.resampled("position", trace.times) if "position" in sizes else trace.commanded(trace.times)
    channels = {"position": angles} | {name: trace[name] for name in model.object_channels if name in sizes}
    layout = Layout({name: values.shape[1] for name, values in channels.items()})
    return Demonstration.of(States(trace.times, np.hstack(list(channels.values())), layout), model)


def _shown(
    space: Workspace, name: str, values: Array, chain: list[Segment], labels: list[str | None]
) -> Shown:
    names = space.state_names if space.has_room else space.model.names
    curves = space.read(names, values[::_DRAWN_EVERY]).round(4).T.tolist()
    cuts = (
        Cut(
            start_s=round(each.start_s, 2),
            end_s=round(each.start_s + each.duration_s, 2),
            skill=label,
            **dict(each.abstraction),
        )
        for each, label in zip(chain, labels, strict=True)
    )
    times = (PERIOD_S * np.arange(0, len(values), _DRAWN_EVERY)).round(2).tolist()
    return Shown(name=name, times_s=times, curves=dict(zip(names, curves, strict=True)), segments=tuple(cuts))
