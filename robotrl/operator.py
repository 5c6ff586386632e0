"""The person beside the robot."""

import sys
import termios

from robotrl.errors import InputError


class NobodyThere(InputError):
    """A question was asked, and standard input has ended."""


class Operator:
    """Talks on the terminal. Override `say` and `ask` to talk elsewhere."""

    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def ask(self, question: str) -> str:
        """Wait for a line. It is never called with torque on."""
        if sys.stdin.isatty():
            # An Enter pressed earlier must not start the robot under someone's hands.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        print(question, end=" ", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            print(file=sys.stderr)
            raise NobodyThere(f"nobody answered “{question}”, since standard input has ended. Use a terminal")
        return line.strip()
