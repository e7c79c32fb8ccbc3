import argparse
import io
import os
import tempfile
from pathlib import Path

import django
from django.core.management import call_command


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m manual", description="Rewrite the manual's generated regions.")
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parents[1] / "docs")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_dir:
        _start_new_installation(data_dir)
        from manual import regions  # Its writers import models.

        stale = regions.stale_pages(flags.folder)
    for page, text in stale.items():
        page.write_text(text, encoding="utf-8")


def _start_new_installation(data_dir: str) -> None:
    """Defaults are read off it, so the installation that the shell points at must play no part."""
    for name in list(os.environ):
        if name.startswith("GSHARE_") or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="gshare_site.settings", GSHARE_DATA_DIR=data_dir, GSHARE_LOCAL_RUNTIME="off"
    )
    django.setup()
    call_command("bootstrap", stdout=io.StringIO())


if __name__ == "__main__":
    main()
