"""Expand a xacro. It is a program, so it gets a process of its own, with limits on its time and memory."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from robotrl.errors import InputError
from robotrl.files import read_limited
from robotrl_sim.importers.document import MAX_BYTES, Document

MAX_S = 20


def expanded(path: Path, arguments: Mapping[str, str], notes: list[str]) -> Document:
    # Refuses what is too large or no XML, with its line.
    Document(path, read_limited(path, MAX_BYTES))
    job = {
        "path": str(path.resolve()),
        "arguments": dict(arguments),
        "max_bytes": MAX_BYTES,
        "max_s": MAX_S // 4,
    }
    # With -P, this file does not hide the library of the same name.
    program = [sys.executable, "-P", str(Path(__file__).with_name("xacro_process.py"))]
    try:
        done = subprocess.run(program, input=json.dumps(job), capture_output=True, text=True, timeout=MAX_S)
        if done.returncode == 1:  # an exception, such as a broken library's. A limit ends it by a signal
            raise InputError(
                f"{path}: xacro could not be run: {done.stderr.strip().rpartition(os.linesep)[2]}"
            )
        answer = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        answer = {"error": f"it does not expand within {MAX_S // 4} s; does a macro call itself?"}
    if "error" in answer:
        raise InputError(f"{path}: {answer['error']}")
    if answer["skipped"]:
        notes.append(f"includes for ROS or Gazebo not found, and not needed: {', '.join(answer['skipped'])}")
    return Document(path, answer["urdf"].encode(), expanded=True)
