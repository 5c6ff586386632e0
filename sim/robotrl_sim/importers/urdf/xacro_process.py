"""The process that expands one xacro: a job as JSON on standard input, and the answer on standard output.

It imports nothing of robotrl's, to start quickly.
"""

import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import xacro
from xacrodoc import packages

_MAX_MEMORY = 2_000_000_000
_LEVELS_UP = 4
_NOT_FOUND = "/package not found/"
# An include of such a name holds no part of the robot. If it held a macro or a property in use, xacro says so.
_FOR_ROS = re.compile(r"gazebo|ignition|(?<![a-z])gz(?![a-z])|ros2?_control|transmission|\.trans$|material")


def find(package: str, start: Path) -> str:
    """A download's folder seldom has its package's name, so each package.xml nearby is asked."""
    above = list(start.parents)[: _LEVELS_UP + 1]
    for folder in above:
        for manifest in (folder / "package.xml", *sorted(folder.glob("*/package.xml"))):
            with suppress(OSError, ElementTree.ParseError):
                if (ElementTree.parse(manifest).findtext("name") or "").strip() == package:
                    return str(manifest.parent)
        for named in (folder, folder / package):
            if named.name == package and named.is_dir():
                return str(named)
    with suppress(packages.PackageNotFoundError):
        return str(packages.get_path(package))
    # Many a path is only handed on to Gazebo, so this is no fault until the file is needed.
    return _NOT_FOUND + package


def expand(path: Path, arguments: dict[str, str], max_bytes: int) -> dict[str, Any]:
    skipped, listed, parse = list[str](), xacro.get_include_files, xacro.parse

    def includes(name: str, symbols: Any) -> Iterator[str]:
        for file in listed(name, symbols):
            if file.startswith(_NOT_FOUND):
                # The file's own package may have come without its package.xml.
                inside = file.removeprefix(_NOT_FOUND).partition("/")[2]
                nearby = (folder / inside for folder in list(path.parents)[:_LEVELS_UP])
                file = str(next(filter(Path.is_file, nearby), file))
            if not Path(file).exists() and _FOR_ROS.search(Path(file).name.lower()):
                skipped.append(Path(file).name)
            else:
                yield file

    def parsed(source: Any, filename: str | None = None) -> Any:
        if source is not None or not Path(filename or "").is_file():
            return parse(source, filename)
        with Path(filename or "").open("rb") as file:  # as bytes, for the parser to tell the encoding
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise ValueError(f"{filename} is larger than the limit of {max_bytes / 1e6:g} MB")
            return parse(file)

    xacro.substitution_args._eval_find = lambda package: find(package, path)
    xacro.get_include_files, xacro.parse = includes, parsed
    try:
        urdf = xacro.process_file(str(path), mappings=arguments).documentElement.toxml()
    except Exception as error:  # the xacro's own expressions can raise anything
        said = " ".join(str(error).split()) or type(error).__name__
        where = f" (in {xacro.filestack[-1]})" if xacro.filestack[1:] else ""
        if missing := re.search(f"{_NOT_FOUND}([^/ ]+)", said):
            said = (
                f"it includes {said.partition(_NOT_FOUND)[2]}; put the package {missing[1]} beside this one"
            )
        elif "Undefined substitution argument" in said:
            said += "; give it under robot.xacro_args"
        return {"error": said + where + (f". Not found either: {', '.join(skipped)}" if skipped else "")}
    if len(urdf) > max_bytes:
        return {"error": f"it expands to more than the limit of {max_bytes / 1e6:g} MB"}
    return {
        "urdf": urdf.replace(_NOT_FOUND, "package://").replace("file://package:", "package:"),
        "skipped": skipped,
    }


if __name__ == "__main__":
    job = json.load(sys.stdin)
    for limit, most in ((resource.RLIMIT_CPU, job["max_s"]), (resource.RLIMIT_AS, _MAX_MEMORY)):
        with suppress(ValueError):  # macOS takes no limit on memory
            resource.setrlimit(limit, (most, most))
    with redirect_stdout(sys.stderr):
        answer = expand(Path(job["path"]), job["arguments"], job["max_bytes"])
    json.dump(answer, sys.stdout)
