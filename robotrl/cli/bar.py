"""A progress bar on standard error. Where that is no terminal, a line for every tenth of the way."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress as rich
from rich.console import Console

from robotrl.episode import Ending
from robotrl.rollout.progress import Progress
from robotrl.store.records import Phase, Tried


class Bar(Progress):
    def __init__(self, display: rich.Progress) -> None:
        self._display = display
        self._thought = "", 0
        self._task: rich.TaskID | None = None  # a resumed run may think before any phase begins

    def begin(self, phase: Phase, trials: int) -> None:
        if phase == "search":
            for earlier in self._display.task_ids:
                self._display.remove_task(earlier)
        self._task = self._display.add_task(phase, total=trials, status="")
        self._total, self._done, self._stops = trials, 0, 0

    def trial(self, result: Tried) -> None:
        self._done += result.phase == "search" or result.score is not None
        self._stops += result.ending is Ending.STOPPED
        last = f"{result.score:.3g}" if result.ending is Ending.FINISHED else result.limit or result.ending
        status = f"last {last}, safety stops {self._stops}"
        self._show(status, self._done)
        if self._display.disable and self._done % max(self._total // 10, 1) == 0:
            self.say(f"{result.phase} {self._done}/{self._total}: {status}")

    def stepped(self, steps: int, score: float | None) -> None:
        status = "" if score is None else f"recent trials {score:.3g}"
        self._show(status, steps)
        if self._display.disable and 10 * steps // self._total > 10 * self._done // self._total:
            self.say(f"search {steps}/{self._total} steps: {status}".removesuffix(": "))
        self._done = steps

    def thinking(self, what: str, share: float) -> None:
        shown = what, int(share * (4 if self._display.disable else 100))
        if shown != self._thought:
            self._thought, status = shown, f"{what}: {share:.0%}"
            self._show(status)
            if self._display.disable:
                self.say(status)

    def _show(self, status: str, done: int | None = None) -> None:
        if self._task is not None:
            self._display.update(self._task, completed=done, status=status, refresh=True)

    def say(self, message: str) -> None:
        self._display.console.print(message, markup=False, highlight=False, soft_wrap=True)

    def ask(self, question: str) -> str:
        if self._display.disable:
            return super().ask(question)
        # A live bar would draw over what is being typed.
        self._display.stop()
        try:
            return super().ask(question)
        finally:
            self._display.start()


@contextmanager
def progress_bar() -> Iterator[Bar]:
    console = Console(stderr=True)
    columns = (
        rich.TextColumn("{task.description}"),
        rich.BarColumn(bar_width=24),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(elapsed_when_finished=True),
        rich.TextColumn("{task.fields[status]}"),
    )
    # It is redrawn between trials only: a thread that drew during one would delay the robot's control cycle.
    display = rich.Progress(*columns, console=console, disable=not console.is_terminal, auto_refresh=False)
    with display if console.is_terminal else nullcontext():
        yield Bar(display)
