"""Read YAML with every scalar left as text, and remember each key's line.

PyYAML would read `1e-3` as text and `010` as 8, and let a repeated key win. Pydantic types the text instead.
"""

from typing import Any

import yaml

from robotrl.errors import InputError

MAX_DEPTH = 20
MAX_VALUES = 20_000
MAX_TEXT = 4_000_000  # characters, with aliases and dotted keys written out
_NULLS = ("", "~", "null", "Null", "NULL")
_CURES = (
    ("escape", "Write a path with / and not \\"),
    ("\\t", "Use spaces, not tabs"),
    ("alias", 'Put a pattern in quotes, as "*_knee"'),
)


def parse_yaml(text: bytes | str, name: str) -> tuple[Any, dict[str, int]]:
    """The data, and the line of each dotted key."""
    lines: dict[str, int] = {}
    budget, room = MAX_VALUES, MAX_TEXT

    def refuse(mark: Any, message: str) -> InputError:
        return InputError(f"{name}, line {mark.line + 1}: {message}")

    def convert(node: yaml.Node, path: tuple[str, ...]) -> Any:
        nonlocal budget, room
        budget -= 1
        room -= sum(map(len, path)) + (len(node.value) if isinstance(node, yaml.ScalarNode) else 0)
        # Aliases can make a small file unfold without end.
        if budget < 0 or len(path) > MAX_DEPTH:
            raise refuse(node.start_mark, f"a config may hold {MAX_VALUES} values, nested {MAX_DEPTH} deep")
        if room < 0:
            raise refuse(
                node.start_mark, f"with its aliases and keys written out, this is over {MAX_TEXT / 1e6:g} MB"
            )
        if isinstance(node, yaml.ScalarNode):
            return None if node.style is None and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*path, str(index))) for index, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise refuse(key.start_mark, "a key must be a plain word")
            dotted = ".".join((*path, key.value))
            if key.value in mapping:
                raise refuse(key.start_mark, f"{dotted} is repeated from line {lines[dotted]}; keep one")
            lines[dotted] = key.start_mark.line + 1
            mapping[key.value] = convert(value, (*path, key.value))
        return mapping

    try:
        depth = 0
        # The composer recurses, so measure the nesting first.
        for count, event in enumerate(yaml.parse(text, yaml.BaseLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or count > 3 * MAX_VALUES:
                raise refuse(
                    event.start_mark, f"a config may hold {MAX_VALUES} values, nested {MAX_DEPTH} deep"
                )
            if isinstance(event, yaml.ScalarEvent) and (event.value[:1] == "\xa0" or "\0" in event.value):
                raise refuse(
                    event.start_mark, "there is a non-breaking space or a null here; type the line again"
                )
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        problem = f"{error.context or ''} {error.problem}".strip()
        cure = next(
            (cure for sign, cure in _CURES if sign in problem), "Check the indents, colons and brackets"
        )
        raise refuse(error.problem_mark, f"{problem}. {cure}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{name}, at byte {error.position}: {error.reason}. Save the file as UTF-8"
        ) from None
    return (convert(root, ()) if root else None), lines
