"""A drive's report, as one HTML file that needs no network and runs no script."""

import matplotlib

from robotrl.reporting import drive_plots, plots
from robotrl.reporting.page import SVG, embed, template
from robotrl.safety.estimates import best, marked
from robotrl.store.drives import DriveFolder
from robotrl.store.folder import RunFolder


def render(folder: DriveFolder) -> str:
    header, whole, recent = RunFolder(folder.run).header, folder.trace("whole"), folder.trace("recent")
    pictures = {}
    with matplotlib.rc_context(plots.STYLE):
        if whole:
            pictures["Velocity"] = drive_plots.velocities(whole)
            if "location" in whole.layout:
                pictures["Path"] = drive_plots.path(whole)
            pictures["Heat, supply and pace"] = drive_plots.reserves(whole)
            if channel := best(whole.layout, "current"):
                pictures[f"Current{marked(channel)}"] = drive_plots.currents(header.model, whole)
        if recent and "contact" in recent.layout:
            pictures["Its last steps"] = drive_plots.footfalls(header.model, recent)
    return template("drive.html").render(
        name=f"{header.name}, drive {folder.path.resolve().name}",
        drive=folder.summary(),
        pictures={title: embed(SVG, picture) for title, picture in pictures.items()},
    )
