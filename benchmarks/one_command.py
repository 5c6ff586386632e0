"""Run one command in this process, and write its costs to cost.json: `one_command.py FUNCTION WORD...`.

`--port virtual:CONFIG` stands for a virtual robot in this process, whose clock never sleeps.
"""

import json
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import robotrl
from robotrl.cli.main import main

spent_s = []


def timed(name, port, operator):
    def call(*given, **named):
        began = time.process_time()
        given = [port if port and isinstance(each, str) and each == "VIRTUAL" else each for each in given]
        named |= {key: port for key, each in named.items() if isinstance(each, str) and each == "VIRTUAL"}
        try:
            return getattr(robotrl.api, name)(*given, **named | operator)
        finally:
            spent_s.append(time.process_time() - began)

    def loaded(*given, **named):
        import robotrl.api  # noqa: F401 (a program has imported it before it calls the function)

        return call(*given, **named)

    setattr(robotrl, name, loaded)


def stepped(kind, steps):
    import gymnasium

    import robotrl.gym  # noqa: F401

    began, name = time.process_time(), "robotrl/quadruped-drive-v0"
    env = gymnasium.make(name) if kind == "make" else gymnasium.make_vec(name, 64)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(int(steps)):
        *_, terminated, truncated, _ = env.step(0.1 * env.action_space.sample())
        if kind == "make" and (terminated or truncated):
            env.reset()
    spent_s.append(time.process_time() - began)


def run(function, words, stack):
    port, operator = None, {}
    for at, word in enumerate(words):
        if word.startswith("virtual:"):
            from common import Quiet

            # The crawler's own servos report no position, and the scripted operator cannot nudge them.
            servos = {"robot.servo": "sts3215"} if function in ("calibrate", "identify") else {}
            robot = stack.enter_context(
                robotrl.emulate(word[8:], overrides=servos, folder="virtual", in_process=True)
            )
            port, words[at] = robot.port, "VIRTUAL"
            if function in ("calibrate", "setup", "teach", "identify"):
                from helpers import Script
                from test_commissioning import hands

                operator = {"operator": Script(then=hands(robot)) if function == "calibrate" else Quiet()}
            if function == "teach":
                shown = "show " + "button lever lever home " * max(int(words[-1]) // 12, 1)
                operator = {"operator": Script(then=lambda _, robot=robot, shown=shown: robot.inject(shown))}
    timed(function, port, operator)
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as ended:
        assert not ended.code


if __name__ == "__main__":
    with ExitStack() as held, suppress(KeyboardInterrupt):
        stepped(*sys.argv[2:]) if sys.argv[1] == "gym" else run(sys.argv[1], sys.argv[2:], held)
    # `getrusage` would give the parent's peak, if that is higher.
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    Path("cost.json").write_text(json.dumps([time.process_time(), sum(spent_s), peak_kb / 1024]))
