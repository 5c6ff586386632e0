"""Give a package index the README with no relative link, since none would resolve there."""

import os
import re
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface

_RELATIVE = re.compile(r"(!?)\[([^\]]*)\]\((?!\w+:|#)(([^)#]+)[^)]*)\)")


def for_an_index(readme: str, source_url: str | None) -> str:
    """Links lead under the URL where the source can be browsed. With none, each names its file instead."""

    def rewritten(link: re.Match[str]) -> str:
        image, text, target, file = link.groups()
        if source_url:
            # GitHub serves a picture itself, and not a page about it, only when asked.
            return f"{image}[{text}]({source_url.rstrip('/')}/{target}{'?raw=true' if image else ''})"
        return f"{text} (`{file}`)"

    note = "" if source_url else "\nThe files that this page names are in the source distribution.\n"
    return _RELATIVE.sub(rewritten, readme) + note


class ReadmeHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        readme = Path(self.root, "README.md").read_text("utf-8")
        text = for_an_index(readme, os.environ.get("ROBOTRL_SOURCE_URL"))
        metadata["readme"] = {"content-type": "text/markdown", "text": text}
