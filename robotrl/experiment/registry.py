"""Names in a config, and the classes that they stand for. Each is imported only when it is used."""

import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from robotrl.config.schema import Part, validate
from robotrl.errors import InputError, suggest

SEARCHERS = {
    "random": "robotrl.learn.policy_search.random_search:RandomSearch",
    "hill-climb": "robotrl.learn.policy_search.hill_climb:HillClimb",
    "finite-difference": "robotrl.learn.policy_search.finite_difference:FiniteDifference",
    "kohl-stone": "robotrl.learn.policy_search.kohl_stone:KohlStone",
    "cma-es": "robotrl.learn.policy_search.cma_es:CmaEs",
    "drive-search": "robotrl.learn.driving.searcher:DriveSearch",
    "bayes": "robotrl.learn.policy_search.bayes:Bayes",
    "transfer": "robotrl.learn.sim2real.transfer:Transfer",
    "power": "robotrl.learn.policy_search.power:Power",
    "pi2": "robotrl.learn.policy_search.pi2:Pi2",
    "ball-model": "robotrl.learn.ball_model.searcher:BallModel",
    "reinforce": "robotrl.learn.policy_search.policy_gradient:Reinforce",
    "natural-actor-critic": "robotrl.learn.policy_search.policy_gradient:NaturalActorCritic",
    "pilco": "robotrl.learn.pilco.searcher:Pilco",
    "q-learning": "robotrl.learn.values.q_learning:QLearning",
    "sarsa": "robotrl.learn.values.sarsa:Sarsa",
    "lspi": "robotrl.learn.values.least_squares:Lspi",
    "fitted-q": "robotrl.learn.values.least_squares:FittedQ",
    "approximate-q": "robotrl.learn.games.approximate_q:ApproximateQ",
    "i2a": "robotrl.learn.games.i2a:I2a",
    "td-lambda": "robotrl.learn.games.td_lambda:TdLambda",
    "guided": "robotrl.learn.guided.searcher:Guided",
    "dqn": "robotrl.learn.neural.dqn:Dqn",
    "ppo": "robotrl.learn.neural.ppo:Ppo",
    "none": "robotrl.learn.unsearched:Unsearched",
}
POLICIES = {
    "half-ellipse": "robotrl.policies.half_ellipse:HalfEllipse",
    "drivable": "robotrl.policies.drivable.policy:Drivable",
    "periodic": "robotrl.policies.periodic:Periodic",
    "point-to-point": "robotrl.policies.point_to_point:PointToPoint",
    "linear": "robotrl.policies.linear:Linear",
    "squashed-linear": "robotrl.policies.feedback:SquashedLinear",
    "rbf": "robotrl.policies.feedback:Rbf",
    "values": "robotrl.policies.values.policy:Values",
    "action-features": "robotrl.policies.action_features:ActionFeatures",
    "imagination": "robotrl.policies.neural.imagination:Imagination",
    "afterstates": "robotrl.policies.neural.afterstates:AfterstateValues",
    "visuomotor": "robotrl.policies.neural.visuomotor:Visuomotor",
    "dmp": "robotrl.policies.dmp:Dmp",
    "skill": "robotrl.policies.skills.practice:Practice",
    "rhythmic-dmp": "robotrl.policies.rhythmic_dmp:RhythmicDmp",
    "network": "robotrl.policies.neural.reactive:Reactive",
    "q-network": "robotrl.policies.neural.q_network:QNetwork",
    "corrected": "robotrl.policies.neural.corrected:Corrected",
    "onnx": "robotrl.policies.onnx_policy:Onnx",
}
TASKS = {
    "walk": "robotrl.tasks.walk:Walk",
    "drive": "robotrl.tasks.drive:Drive",
    "rated": "robotrl.tasks.rated:Rated",
    "ball-in-cup": "robotrl.tasks.ball_in_cup:BallInCup",
    "swing-up": "robotrl.tasks.swing_up:SwingUp",
    "reach": "robotrl.tasks.reach:Reach",
    "insert": "robotrl.tasks.insert:Insert",
    "room": "robotrl.tasks.room:Room",
    "practise": "robotrl.tasks.room:Practise",
    "turn": "robotrl.tasks.turn:Turn",
    "navigate": "robotrl.tasks.navigate:Navigate",
    "grid": "robotrl.tasks.grid:Grid",
    "pacman": "robotrl.tasks.pacman:PacmanTask",
    "backgammon": "robotrl.tasks.backgammon:Backgammon",
    "gymnasium": "robotrl.tasks.gymnasium_env:GymnasiumEnv",
}
SENSORS = {
    "tape": "robotrl_drivers.sensors.typed:Tape",
    "rating": "robotrl_drivers.sensors.typed:Rating",
    "lines": "robotrl_drivers.sensors.lines:Lines",
    "encoder": "robotrl_drivers.sensors.pins:Encoder",
    "analogue": "robotrl_drivers.sensors.pins:Analogue",
    "imu": "robotrl_drivers.sensors.imu:Imu",
    "markers": "robotrl_drivers.sensors.markers:Markers",
    "colour": "robotrl_drivers.sensors.colour:Colour",
    "webcam": "robotrl_drivers.sensors.images:WebcamImages",
    "serial-camera": "robotrl_drivers.sensors.images:SerialCamera",
    "placing": "robotrl_drivers.sensors.placing:Placing",
    "miss": "robotrl_drivers.sensors.typed:Miss",
}


def find_class(name: str, known: dict[str, str], base: type, key: str, folder: Path) -> Any:
    """A shipped class, or a user's own as `module:Class`, whose module may lie in the config's folder."""
    if name not in known:
        if ":" not in name and "." not in name:
            raise InputError(
                f"{name} is unknown; {suggest(name, known)} (or name your own as module:Class)", key
            )
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
    try:
        found = pkgutil.resolve_name(known.get(name, name))
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(
            f"cannot import {name}: {error}. Put its module in {folder}, or install it", key
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"{name} must be a subclass of robotrl.{base.__name__}", key)
    if inspect.isabstract(found):
        raise InputError(f"{name} must define {', '.join(sorted(vars(found)['__abstractmethods__']))}", key)
    return found


def find_part(section: str, part: Part, known: dict[str, str], base: type, folder: Path) -> tuple[Any, Any]:
    """The class that a section names, and its options."""
    kind = find_class(part.name, known, base, f"{section}.name", folder)
    return kind, validate(kind.Options, part.model_extra, section, ("name",))
