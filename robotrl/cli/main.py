"""The `robotrl` program."""

import json
import sys

import typer

from robotrl.cli import configs, driving, installation, robots, runs, sim2real, skills, studies
from robotrl.cli.output import BAD_INPUT, Output

app = typer.Typer(
    help="Safe policy search for servo robots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(installation.program)
app.command()(installation.doctor)
app.command("list")(configs.list_names)
app.command()(configs.init)
app.command()(configs.check)
app.command()(runs.train)
app.command()(runs.resume)
app.command("eval")(runs.evaluate)
app.command()(runs.report)
app.command()(runs.play)
app.command()(driving.drive)
app.command()(studies.compare)
app.command()(studies.reward)
app.command()(skills.skills)
app.command()(skills.practise)
app.command()(skills.symbols)
app.command()(skills.plan)
app.command()(robots.emulate)
app.command()(robots.scan)
app.command()(robots.setup)
app.command()(robots.calibrate)
app.command()(robots.teach)
app.command()(robots.markers)
app.command()(robots.stop)
app.command()(sim2real.identify)
app.command()(sim2real.transfer)
app.command()(sim2real.export)


def main() -> None:
    try:
        app(prog_name="robotrl")
    except SystemExit as end:
        # A usage error ends before any command runs.
        if end.code == BAD_INPUT and "--json" in sys.argv and not Output.opened:
            print(json.dumps({"error": "bad arguments; see --help", "exit": BAD_INPUT}))
        raise
