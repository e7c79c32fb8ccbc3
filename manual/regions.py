import re
from collections.abc import Callable
from pathlib import Path

from manual import api, commands, series, settings, tasks

WRITERS: dict[str, Callable[..., str]] = {
    "alerts": series.alerts,
    "dashboards": series.dashboards,
    "exposed": series.exposed,
    "gshare": commands.gshare,
    "gsharectl": commands.gsharectl,
    "policy fields": api.policy_fields,
    "recorded": series.recorded,
    "routes": api.routes,
    "scraped": series.scraped_series,
    "settings": settings.variables,
    "sweeps": tasks.sweeps,
}

_REGION = re.compile(r"^(<!-- generated: ([^\n]+) -->\n).*?^(<!-- end -->)", re.DOTALL | re.MULTILINE)


def stale_pages(folder: Path) -> dict[Path, str]:
    """The new text of each page that would change."""
    pages = {page: page.read_text(encoding="utf-8") for page in sorted(folder.rglob("*.md"))}
    return {page: new for page, old in pages.items() if (new := _REGION.sub(_rewritten, old)) != old}


def _rewritten(region: re.Match[str]) -> str:
    name, *arguments = region[2].split(", ", 1)
    # Without the blank lines, Python-Markdown takes the end mark for a row of the table.
    return f"{region[1]}\n{WRITERS[name](*arguments)}\n{region[3]}"
