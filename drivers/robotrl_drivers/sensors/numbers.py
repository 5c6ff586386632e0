"""The numbers in a line that a board printed, among whatever labels, units and separators."""

import math
import re

_DIGITS = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
# A sign belongs to its number even if it touches a label, and may be padded where it cannot be a dash.
_SIGN = r"(?:(?:^|(?<=[:=,;|(\[\t])) *[-+] *|(?<![\d.]e)[-+])"
_APART = rf"(?:{_SIGN}|(?<![\w.])(?<![\d.]e[-+]))(?:{_DIGITS}|(?:nan|inf|ovf)\b)"
_LABEL = r"(?<![a-z_])(?:[ag]?[xyz]|[dhpr]|roll|pitch|yaw|heading|height|range|dist|distance)"
_PLAIN = re.compile(rf"()({_APART})", re.IGNORECASE)
# Digits that touch a word are part of it, as in `a0:`, `v1.2` and `MPU6050`. After a reading's label they need not be.
_TOUCHING = re.compile(
    rf"({_LABEL}(?=[\d.]|nan|inf|ovf)|[a-uw-z](?=\d+\.\d))?"
    rf"((?(1)(?>{_DIGITS}|nan|inf|ovf)(?![\"' ]*[:=])|{_APART}))",
    re.IGNORECASE,
)


def words_in(line: bytes, count: int) -> list[str] | None:
    """The line's numbers as printed, if it has this many."""
    text = line.decode(errors="replace").replace("−", "-").replace("–", "-")
    for pattern in (_PLAIN, _TOUCHING):
        if len(words := [word.replace(" ", "").lower() for _, word in pattern.findall(text)]) == count:
            return words
    return None


def value(word: str) -> float:
    """An Arduino prints `ovf` for a number that is too large."""
    number = math.nan if word.endswith("ovf") else float(word)
    return number if math.isfinite(number) else math.nan


def last_digit(word: str) -> float:
    """What one in the last place is worth."""
    digits, _, exponent = word.partition("e")
    return float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")
