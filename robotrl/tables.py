"""Read a CSV table of times and values, as people and spreadsheets save one."""

import csv
import io
import itertools
import math
import re
from collections.abc import Collection, Iterator

from robotrl.errors import InputError

MAX_LINES = 250_000
_TITLE_LINES = 30
_TIME_NAMES = ("time", "t", "timestamp", "seconds")
_TIME_UNITS = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6}
ANGLE_UNITS = dict.fromkeys(("", "rad", "radians"), 1.0) | dict.fromkeys(
    ("deg", "degrees", "°"), math.pi / 180
)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.replace("°", "deg")).casefold()


def _columns(cells: list[str], titles: dict[str, dict[str, float]]) -> dict[str, list[tuple[int, float]]]:
    """For each name, the columns that have one of its titles, with that unit's factor."""
    places: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        places.setdefault(_plain(cell), []).append(index)
    return {
        name: [(index, factor) for title, factor in factors.items() for index in places.get(title, ())]
        for name, factors in titles.items()
    }


def csv_rows(
    text: str,
    joints: list[str],
    units: dict[str, dict[str, float]] | None = None,
    optional: Collection[str] = (),
) -> Iterator[tuple[int, list[float]]]:
    """Each line's number, with its time and angles. The header is the row that names the most of them.

    `units` are for columns that hold no angle: what may follow each name, and its factor. An `optional` column
    may be absent, and its cells empty or nan: it then reads NaN.
    """
    lines = list(itertools.islice(io.StringIO(text, newline=None), MAX_LINES + 1))
    if len(lines) > MAX_LINES:
        raise InputError(f"there are over {MAX_LINES} lines; keep fewer rows")
    kinds = {"time": (_TIME_NAMES, _TIME_UNITS)} | {
        name: ((name,), (units or {}).get(name, ANGLE_UNITS)) for name in joints
    }
    titles = {
        kind: {_plain(name + unit): factor for name in names for unit, factor in units.items()}
        for kind, (names, units) in kinds.items()
    }
    candidates = [
        (number, mark, cells, _columns(cells, titles))
        for number, line in enumerate(lines[:_TITLE_LINES], 1)
        for mark in ",;\t "
        for cells in csv.reader([line.strip("\n #")[:20_000]], delimiter=mark, skipinitialspace=True)
    ]
    best = max(candidates, key=lambda candidate: sum(map(bool, candidate[3].values())), default=None)
    if not best or not any(best[3].values()):
        raise InputError(
            f"no row names the columns time, {', '.join(joints)}. Add one, and save as CSV in UTF-8"
        )
    first, mark, header, found = best
    # What was lost may be a unit, such as °.
    if any({"\0", "\ufffd"} & set(header[index]) for columns in found.values() for index, _ in columns):
        raise InputError("the columns' names are not in UTF-8; save the file as `CSV UTF-8`")
    if missing := [name for name, columns in found.items() if not columns and name not in optional]:
        raise InputError(
            f"line {first} has no column for {', '.join(missing)}; it has {', '.join(header)[:200]}"
        )
    if twice := [name for name, columns in found.items() if len(columns) > 1]:
        raise InputError(f"line {first} has two columns for {twice[0]}; keep one")
    body = (line.strip("\n ") for line in lines[first:])
    for number, cells in enumerate(csv.reader(body, delimiter=mark, skipinitialspace=True), first + 1):
        if not "".join(cells).strip() or cells[0].startswith("# ") or cells == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"line {number} has more cells than the header; with decimal commas, separate cells by `;`"
            )
        yield (
            number,
            [
                _number(cells, *columns[0], name, number, name in optional) if columns else math.nan
                for name, columns in found.items()
            ],
        )


def _number(cells: list[str], index: int, factor: float, name: str, line: int, optional: bool) -> float:
    cell = cells[index].strip() if index < len(cells) else ""
    if optional and cell.lower() in ("", "nan"):
        return math.nan
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e18:
        raise InputError(
            f"line {line}: {name} is {cell[:30]!r}, which is no plain number; fix or remove the row"
        )
    return value * factor
