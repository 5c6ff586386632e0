"""Run `robotrl` in forks of a process that has done the imports, which take longer than most commands do.

Each command still has a process, streams, folder, environment and exit code of its own.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

_IMPORTS = ("robotrl.cli.main", "robotrl.cli.bar", "robotrl.api.runs", "robotrl.reporting.page", "mujoco")
_STREAMS = ("stdin", "stdout", "stderr")


@cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, __file__], text=True, **pipes)
    atexit.register(server.communicate)
    return server


def run(words, input, timeout):
    """As `subprocess.run` of `python -m robotrl`, with text captured."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in _STREAMS)
        stdin.write_text(input)
        request = [words, folder, str(Path.cwd()), dict(os.environ), timeout]
        print(json.dumps(request), file=_server().stdin, flush=True)
        code = int(_server().stdout.readline())
        return subprocess.CompletedProcess(words, code, stdout.read_text(), stderr.read_text())


def _become(words, folder, cwd, environment, timeout):
    for number, name in enumerate(_STREAMS):
        with Path(folder, name).open("w" if number else "r") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:], sys.path[0] = words, cwd
    signal.alarm(timeout)
    runpy.run_module("robotrl", run_name="__main__", alter_sys=True)


def _serve():
    from stances import remember_stances

    remember_stances()
    for name in _IMPORTS:
        import_module(name)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            return _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
