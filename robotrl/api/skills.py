"""From demonstrations to skills, symbols and plans."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from robotrl.api.runs import engine_setting
from robotrl.experiment.hardware import Port
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.target import ExecutionTarget
from robotrl.rollout.progress import Progress
from robotrl.store.skills import SkillFolder
from robotrl.store.summary import Summary
from robotrl.types import Json

_SILENT = Progress()


def learn_skills(
    config: str | Path,
    demonstrations: Sequence[str | Path] = (),
    out: str | Path | None = None,
    *,
    policies: Mapping[str, str | Path] | None = None,
    overrides: Overrides = None,
    progress: Progress = _SILENT,
    report: bool = True,
) -> Json:
    """Cut demonstrations into skills, and add any learnt `policies` to them by name. Writes a new folder."""
    from robotrl.experiment import skills  # its libraries are slow to import

    paths = [demonstrations] if isinstance(demonstrations, str | Path) else demonstrations
    return skills.learn_skills(config, paths, policies or {}, out, overrides, progress, report)


def practise(
    folder: str | Path,
    skill: str,
    out: str | Path | None = None,
    *,
    searcher: str | None = None,
    trials: int | None = None,
    seed: int | None = None,
    overrides: Overrides = None,
    workers: int = 1,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
) -> Summary:
    """Improve one skill with a searcher, in a new run. A clear gain is kept in the skills' folder."""
    from robotrl.experiment import skills

    named = {"search.method": searcher, "search.trials": trials, "search.seed": seed}
    changes = {**(overrides or {}), **{key: value for key, value in named.items() if value is not None}}
    target = ExecutionTarget(progress, workers, port, yes)
    return skills.practise(SkillFolder(Path(folder)), skill, changes, out, config, target)


def learn_symbols(
    folder: str | Path,
    out: str | Path | None = None,
    *,
    executions: int = 600,
    seed: int | None = None,
    engine: str | None = None,
    overrides: Overrides = None,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
    report: bool = True,
) -> Json:
    """Try the skills until the folder has so many executions, and learn a PPDDL domain from those."""
    from robotrl.experiment import symbols

    changes, target = (
        {**(overrides or {}), **engine_setting(engine, port)},
        ExecutionTarget(progress, 1, port, yes),
    )
    return symbols.learn_symbols(
        SkillFolder(Path(folder)), executions, seed, out, changes, config, target, report
    )


def plan(
    folder: str | Path,
    goal: str | None = None,
    *,
    trials: int = 1,
    seed: int | None = None,
    animation: str | Path | None = None,
    engine: str | None = None,
    overrides: Overrides = None,
    port: Port | None = None,
    yes: bool = False,
    config: str | Path | None = None,
    progress: Progress = _SILENT,
    report: bool = True,
) -> Json:
    """Plan for a goal, by default the task's, and carry the plan out so many times. A goal out of reach is refused."""
    from robotrl.experiment import symbols

    changes, target = (
        {**(overrides or {}), **engine_setting(engine, port)},
        ExecutionTarget(progress, 1, port, yes),
    )
    return symbols.plan(
        SkillFolder(Path(folder)), goal, trials, seed, animation, changes, config, target, report
    )
