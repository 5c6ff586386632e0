"""Importing this registers each shipped robot's config with Gymnasium, as `robotrl/NAME-v0`."""

import gymnasium
import yaml

from robotrl.config.source import shipped_configs
from robotrl.gym.single import RobotEnv
from robotrl.gym.vector import RobotVectorEnv

__all__ = ["RobotEnv", "RobotVectorEnv"]

for _name, _path in shipped_configs().items():
    _config = yaml.safe_load(_path.read_bytes())
    # These learners' configs repeat another's robot and task.
    if "robot" in _config and _config["search"]["method"] not in ("dqn", "ppo"):
        gymnasium.register(
            f"robotrl/{_name}-v0",
            "robotrl.gym:RobotEnv",
            vector_entry_point="robotrl.gym:RobotVectorEnv",
            kwargs={"config": _name},
        )
