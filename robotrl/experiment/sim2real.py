"""Start a run on the robot from a simulated one."""

from contextlib import closing
from pathlib import Path

from robotrl.config.source import Source
from robotrl.errors import InputError
from robotrl.experiment.preparation import Overrides
from robotrl.experiment.runs import new_folder, start
from robotrl.experiment.target import ExecutionTarget
from robotrl.robot.sections import Spreads
from robotrl.store.folder import RunFolder
from robotrl.store.records import Origin
from robotrl.store.summary import Summary, summarise


def carry_over(
    folder: str | Path,
    out: str | Path | None,
    trials: int,
    searcher: str | None,
    seed: int | None,
    overrides: Overrides,
    target: ExecutionTarget,
) -> Summary:
    old, config = RunFolder(Path(folder)), target.config
    before = summarise(old)
    if old.header.on_port:
        raise InputError(f"{folder} ran on {old.header.ran_on}; `transfer` starts from a simulated run")
    if old.header.weights or not old.header.parameters:
        raise InputError(f"{folder} has no parameters to adapt; try it with `eval --port` or `drive --port`")
    if not before.verdict:
        raise InputError(f"{folder} is unfinished; finish it with `robotrl resume` first")
    # A learner of models or values goes on in its own way, and its policy has too many parameters for `transfer`.
    own = old.header.config["search"]
    if own["method"] != "pilco" and old.header.config["policy"]["name"] not in ("rbf", "values"):
        own = {"method": "transfer"}
    search = (own if searcher is None else {"method": searcher}) | {
        "verdict_trials": None,
        "trials": trials,
        "seed": old.header.config["search"]["seed"] if seed is None else seed,
    }
    sections = {"search": search, "policy": old.header.config["policy"] | {"start": before.params}}
    if old.header.config["simulation"].get("randomise") == Spreads().model_dump():
        # The usual spreads stand for a robot that nobody has seen. The simulator is fitted to this one.
        sections["simulation"] = old.header.config["simulation"] | {"randomise": None}
    given = Source.open(config).config() if config else None
    if given and "simulation" in given.model_fields_set:
        sections["simulation"] = given.simulation.model_dump(mode="json")  # such as `identify` wrote
    experiment = target.rebuild(old, overrides, sections)
    experiment.searcher()
    path = new_folder(out, f"{old.header.name}-transfer")
    target.warn_of(before)
    with closing(target.executor(experiment, before.values, old.header.supply_v)) as executor:
        kept = [key for key in old.header.overridden if not config or key.split(".")[0] == "limits"]
        header = experiment.header(
            (experiment.config_file or old.config_file).resolve(),
            [*kept, *(overrides or {})],
            executor.supply_v,
        )
        origin = Origin(folder=str(folder), ran_on=old.header.ran_on, simulated=before.verdict.recommended)
        return start(
            path, header.model_copy(update={"origin": origin}), experiment, executor, target.progress
        )
