"""The report of a folder of skills, as one HTML file that needs no network and runs no script."""

from collections import Counter

import matplotlib

from robotrl.policies.skills.workspace import Workspace
from robotrl.reporting import plots, skill_plots
from robotrl.reporting.page import SVG, embed, template
from robotrl.robot.state import Layout
from robotrl.store.skills import SkillFolder

_DEMONSTRATIONS, _SYMBOLS, _PLANS = 6, 80, 50  # the most that are shown


def render(folder: SkillFolder) -> str:
    origin, log = folder.origin(), folder.executions()
    domain, space = folder.domain() if folder.has_symbols() else None, Workspace(origin.model, Layout({}))
    executions = log.current if log else []
    with matplotlib.rc_context(plots.STYLE):
        drawn = [
            embed(SVG, skill_plots.cuts(each, space)) for each in origin.demonstrations[:_DEMONSTRATIONS]
        ]
        symbols = domain and embed(SVG, skill_plots.symbols(space, domain.symbols[:_SYMBOLS]))
    return template("skills.html").render(
        name=folder.path.resolve().name,
        origin=origin,
        known=folder.skills(),
        shown=Counter(cut.skill for each in origin.demonstrations for cut in each.segments),
        tried=Counter(each.skill for each in executions),
        ended=Counter(each.skill for each in executions if each.succeeded),
        log=log,
        drawn=drawn,
        domain=domain,
        symbols=symbols,
        plans=folder.plans()[-_PLANS:],
    )
