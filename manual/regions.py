import re
from collections.abc import Callable
from pathlib import Path

from gshare_site.environment import VARIABLES
from manual import api, client, commands, series
from manual.markup import table
from workers.table import TASKS

_REGION = re.compile(r"^(<!-- generated: ([^\n]+) -->\n).*?^(<!-- end -->)", re.DOTALL | re.MULTILINE)


def _sweeps() -> str:
    rows = [
        [f"`{name}`", f"{task.every} s", task.does, "Yes" if task.while_suspended else ""]
        for name, task in TASKS.items()
        if task.every
    ]
    return table(["Sweep", "Every", "Does", "Runs before a restore is confirmed"], rows)


def _variables(topic: str) -> str:
    rows = [
        [f"`{name}`", each.default, each.accepts, each.about] for name, each in VARIABLES.items() if each.topic == topic
    ]
    if not rows:
        raise LookupError(f"No setting has the topic {topic!r}.")
    return table(["Variable", "Default", "Accepts", "Meaning"], rows)


WRITERS: dict[str, Callable[..., str]] = {
    "alerts": series.alerts,
    "client": client.methods,
    "dashboards": series.dashboards,
    "exposed": series.exposed,
    "gshare": commands.gshare,
    "gsharectl": commands.gsharectl,
    "policy fields": api.policy_fields,
    "recorded": series.recorded,
    "routes": api.routes,
    "scraped": series.scraped_series,
    "settings": _variables,
    "sweeps": _sweeps,
}


def stale_pages(folder: Path) -> dict[Path, str]:
    """The new text of each page that would change."""
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(folder.rglob("*.md"))}
    return {page: new for page, old in pages.items() if (new := _REGION.sub(_rewritten, old)) != old}


def _rewritten(region: re.Match[str]) -> str:
    name, *arguments = region[2].split(", ", 1)
    # Without the blank lines, Python-Markdown takes the end mark for a row of the table.
    return f"{region[1]}\n{WRITERS[name](*arguments)}\n{region[3]}"
