"""Put a report together as one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Sequence

import jinja2
import matplotlib
import yaml

from robotrl.episode import Trace
from robotrl.errors import InputError
from robotrl.reporting import (
    ball_plots,
    camera_plots,
    drive_plots,
    envelope_plots,
    game_plots,
    model_plots,
    plots,
    value_plots,
)
from robotrl.reporting.animation import animate
from robotrl.reporting.history import History, gather
from robotrl.store.folder import RunFolder
from robotrl.store.records import Header
from robotrl.types import Json

SVG = "image/svg+xml"


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("robotrl.reporting"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = lambda value: f"{value:.3g}"
    return environment.get_template(name)


def render(runs: Sequence[RunFolder]) -> str:
    histories = [gather(run) for run in runs]
    if len(units := {run.header.unit for run in runs}) > 1:
        raise InputError(
            f"these runs are scored in different units ({', '.join(sorted(units))}); report each alone"
        )
    with matplotlib.rc_context(plots.STYLE):
        return template("report.html").render(
            runs=[_pictures(run, history) for run, history in zip(runs, histories, strict=True)],
            comparison=embed(SVG, plots.compared_curves(histories)) if len(runs) > 1 else None,
            differing=_differing([run.header for run in runs]),
        )


def _differing(headers: Sequence[Header]) -> list[str]:
    # One URDF's name may stand for two robots, and one config for two machines.
    aspects = [
        {section: header.config[section] for section in ("task", "limits", "simulation")}
        | {"robot": (header.config["robot"], header.model), "what they ran on": header.ran_on}
        for header in headers
    ]
    return [name for name, first in aspects[0].items() if any(other[name] != first for other in aspects)]


def _pictures(run: RunFolder, history: History) -> Json:
    header, traces = history.summary.header, history.traces
    model = header.model
    predicted = model_plots.forecasts(history) if history.plans else None
    traces = traces if model.joints else {}
    driven = _driving(history)
    shown = {} if driven else traces
    walked = model.feet and shown and all("contact" in trace.layout for trace in traces.values())
    swung = traces and all("ball" in trace.layout for trace in traces.values()) and model.toy
    return {
        "ball": embed(SVG, ball_plots.ball_paths(model, traces)) if swung else None,
        "successes": embed(SVG, ball_plots.successes(history)) if history.successes else None,
        "sim2real": embed(SVG, plots.side_by_side(history)) if header.origin else None,
        "forecasts": predicted and embed(SVG, predicted),
        "costs": embed(SVG, model_plots.cost_by_experience(history)) if history.plans else None,
        "picture": embed(SVG, value_plots.values_and_policy(history.picture)) if history.picture else None,
        "sections": [
            (title, embed(SVG, picture), caption)
            for part in (game_plots, camera_plots)
            for title, picture, caption in part.sections(run, history)
        ],
        "history": history,
        "summary": history.summary,
        "config": yaml.safe_dump(header.config, sort_keys=False, allow_unicode=True),
        "curve": embed(SVG, plots.learning_curve(history)) if header.searched else None,
        "animations": {label: embed("image/gif", animate(model, trace)) for label, trace in shown.items()},
        "driven": driven,
        "footfalls": embed(SVG, plots.footfalls(model, traces)) if walked else None,
        "joints": embed(SVG, plots.joint_angles(model, traces["Result"])) if "Result" in traces else None,
    }


def _driving(history: History) -> Json | None:
    verdict, model = history.summary.verdict, history.summary.header.model
    if not (verdict and verdict.driving):
        return None
    pictures, rough = {}, history.roughest
    if trace := history.traces.get("Result"):
        pictures["Commanded and achieved velocity"] = drive_plots.velocities(trace)
        if "contact" in trace.layout:
            pictures["Footfalls"] = drive_plots.footfalls(model, trace)
        if "current" in trace.layout:
            pictures["Current for each servo"] = drive_plots.currents(model, trace)
    return {
        "animation": rough and embed("image/gif", animate(model, rough)),
        "ground": _described(rough),
        "envelope": embed(SVG, envelope_plots.envelope(verdict.driving)),
        "corners": verdict.driving.corners,
        "median_ground": _described(trace),
        "pictures": {title: embed(SVG, picture) for title, picture in pictures.items()},
    }


def _described(trace: Trace | None) -> str:
    if not (trace and trace.ground):
        return "a level floor"
    terrain = trace.ground.terrain
    heights = {"bumps": terrain.roughness_m, "sills": terrain.sills_m, "steps": terrain.steps_m}
    parts = [f"{100 * metres:.2g} cm {name}" for name, metres in heights.items() if metres]
    return " and ".join(parts + [f"a slope of {abs(terrain.slope_deg):.2g}°"] * bool(terrain.slope_deg))


def embed(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
