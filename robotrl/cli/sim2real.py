"""The commands that take a policy from simulation to the robot."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import robotrl
from robotrl.cli.arguments import AsJson, MaybePort, Port, Run, Settings, Wiring, Yes, overrides
from robotrl.cli.output import command
from robotrl.cli.runs import give_verdict
from robotrl.config.defaults import TRANSFER_TRIALS
from robotrl.errors import InputError


def identify(
    files: Annotated[
        list[str], Argument(metavar="CONFIG | LOG...", help="A config with --port or --log, or bench logs.")
    ],
    port: MaybePort = None,
    log: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE...", help="Recordings of the robot: CSV files, runs on a port, LeRobot datasets."
        ),
    ] = None,
    test: Annotated[
        list[Path] | None, Option(help="A log to test on, and not to fit. May be repeated.")
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="The calibration file of a LeRobot dataset's robot.")
    ] = None,
    out: Annotated[Path | None, Option(help="The new config. Default: CONFIG.identified.yaml.")] = None,
    standing: Annotated[bool, Option("--standing", help="On a port, only sway: take no steps.")] = False,
    yes: Yes = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Fit the simulator to the robot or to recordings of it, or the servo model to bench logs in BAM's format."""
    with command(as_json) as output:
        import yaml  # slow to import, and `--help` does not need it

        config, *more = files
        whole = bool(port or log)
        if (port and more) or (
            not whole and (out or settings or calibration or config.endswith((".yaml", ".yml")))
        ):
            raise InputError(
                "write `identify CONFIG --port PORT`, `identify CONFIG --log FILE... [--test FILE]...` "
                "or `identify LOG... [--test LOG]...`"
            )
        if whole:
            # An option takes one word, so `--log a b` and `--test a b` both leave b among the arguments.
            tested = [Path(word) for word in more if _option_before(word) == "--test"]
            found = robotrl.identify(
                config,
                port,
                out,
                logs=[*(log or ()), *(word for word in more if Path(word) not in tested)],
                test=[*(test or ()), *tested],
                calibration=calibration,
                standing=standing,
                yes=yes,
                overrides=overrides(settings),
            )
            lines = [
                *([f"Measured against predicted: {found['plot']}"] if log else []),
                f"Next: robotrl train {shlex.quote(found['config'])}, or give that file to `transfer` as --config",
            ]
        else:
            found = robotrl.identify_servo(files, test or ())
            section = yaml.safe_dump({"simulation": found["simulation"]}, sort_keys=False).rstrip()
            lines = [
                f"Mean error on the fitted logs: {found['train_mae_rad']:.4f} rad",
                "Add this to a config:",
                section,
            ]
        error = found["test_mae_rad"]
        before = f" ({found['unfitted_mae_rad']:.4f} before the fit)" if whole else ""
        output.give(
            found,
            "With one log, nothing is left to test on."
            if error is None
            else f"Mean error on held-out motion: {error:.4f} rad{before}",
            f"Not identified: {', '.join(found['unidentified'])}",
            *(f"Note: {note}" for note in found.get("notes", ())),
            *lines,
        )


def _option_before(word: str) -> str:
    before = sys.argv[: sys.argv.index(word)] if word in sys.argv else []
    return next((each.partition("=")[0] for each in reversed(before) if each.startswith("--")), "")


def transfer(
    folder: Run,
    port: Port,
    out: Annotated[Path | None, Option(help="A new folder. Default: runs/NAME-transfer-N.")] = None,
    trials: Annotated[
        int, Option(help="Trials on the robot, the first included. The verdict's come on top.")
    ] = TRANSFER_TRIALS,
    searcher: Annotated[
        str | None, Option(help="Go on from the policy with this searcher, and without the simulator.")
    ] = None,
    seed: Annotated[int | None, Option(help="Default: the run's own.")] = None,
    yes: Yes = False,
    config: Wiring = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Carry a simulated run to the robot, and adapt it there in a few trials."""
    with command(as_json) as output:
        with output.progress() as bar:
            summary = robotrl.transfer(
                folder,
                port,
                out,
                trials=trials,
                searcher=searcher,
                seed=seed,
                yes=yes,
                config=config,
                overrides=overrides(settings),
                progress=bar,
            )
        give_verdict(output, summary)


def export(
    folder: Run,
    out: Annotated[Path | None, Option(help="The folder for its files. Default: DIR.")] = None,
    seconds: Annotated[float | None, Option(help="How long it runs. Default: as long as a trial.")] = None,
    config: Annotated[Path | None, Option(help="Take the calibration and limits from this config.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a gait or an open-loop policy as a table and as C, for a robot with no computer; a network as ONNX."""
    with command(as_json) as output:
        done = robotrl.export(folder, out, seconds=seconds, config=config)
        lines = [f"Wrote {path}" for path in done.get("onnx") or [done["csv"]]]
        if done["source"]:
            lines += [f"Wrote {done['header']} and {done['source']}. Compile them with your program"]
        if done["flash"]:
            lines += [f"Wrote {done['header']}. Flash it with: {done['flash']}"]
        output.give(done, *lines, *done["notes"])
