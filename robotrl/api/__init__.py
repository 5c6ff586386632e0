"""The public Python API. Each command is a thin layer over one of these functions."""

from robotrl.api.configs import catalogue, check, init
from robotrl.api.driving import drive, drive_page, drive_script
from robotrl.api.installation import doctor
from robotrl.api.robots import calibrate, emulate, markers, scan, setup, stop, teach
from robotrl.api.runs import evaluate, open_run, play, report, resume, train
from robotrl.api.sim2real import export, identify, identify_servo, transfer
from robotrl.api.skills import learn_skills, learn_symbols, plan, practise
from robotrl.api.studies import compare, learn_reward
from robotrl.episode import Ending, Episode, Proposal, Trace
from robotrl.errors import InputError, MeasurementFailed, RobotFault
from robotrl.learn.base import Searcher
from robotrl.learn.hierarchy.levels import Hierarchy, Subgoal
from robotrl.operator import Operator
from robotrl.options import Options
from robotrl.policies.base import Controller, Policy, PolicyOptions
from robotrl.policies.parameters import Parameter
from robotrl.robot.sensor import Sensor
from robotrl.rollout.progress import Progress
from robotrl.tasks.base import Outcome, Task, TaskOptions

__all__ = [
    "Controller",
    "Ending",
    "Episode",
    "Hierarchy",
    "InputError",
    "MeasurementFailed",
    "Operator",
    "Options",
    "Outcome",
    "Parameter",
    "Policy",
    "PolicyOptions",
    "Progress",
    "Proposal",
    "RobotFault",
    "Searcher",
    "Sensor",
    "Subgoal",
    "Task",
    "TaskOptions",
    "Trace",
    "calibrate",
    "catalogue",
    "check",
    "compare",
    "doctor",
    "drive",
    "drive_page",
    "drive_script",
    "emulate",
    "evaluate",
    "export",
    "identify",
    "identify_servo",
    "init",
    "learn_reward",
    "learn_skills",
    "learn_symbols",
    "markers",
    "open_run",
    "plan",
    "play",
    "practise",
    "report",
    "resume",
    "scan",
    "setup",
    "stop",
    "teach",
    "train",
    "transfer",
]
