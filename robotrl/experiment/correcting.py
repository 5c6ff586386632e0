"""The gait that a new run of the policy `corrected` builds on."""

from pathlib import Path

from robotrl.config.schema import Config
from robotrl.errors import InputError
from robotrl.experiment.sameness import difference
from robotrl.robot.spec import RobotModel
from robotrl.store.folder import RunFolder
from robotrl.store.summary import summarise


def on_its_gait(config: Config, model: RobotModel) -> Config:
    """A correction starts from the result of the run that `policy.gait` names, with that run's choices."""
    own = config.policy.model_extra or {}
    if config.policy.name != "corrected" or not isinstance(folder := own.get("gait"), str):
        return config
    try:
        gait = summarise(RunFolder(Path(folder)))
    except InputError as error:
        raise InputError(error.message, "policy.gait") from None
    theirs = gait.header.config
    if theirs["policy"]["name"] != "drivable" or not gait.verdict:
        raise InputError(f"{folder} is no finished run of the policy `drivable`", "policy.gait")
    if found := difference(gait.header.model, model):
        raise InputError(f"{folder} was learnt {found}", "policy.gait")
    kept = {key: theirs["policy"][key] for key in ("slowness", "stance", "reads", "bounds")}
    start = (
        gait.params | own["start"] if isinstance(own.get("start"), dict) else own.get("start", gait.params)
    )
    return config.updated("policy", **kept | own | {"start": start}).updated(
        "task", **{"endurance_s": theirs["task"]["endurance_s"]} | (config.task.model_extra or {})
    )
