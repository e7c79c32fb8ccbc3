"""A file whose age tells a probe, which cannot afford to load Django, whether a restart would help."""

import logging
import tempfile
from functools import cache
from pathlib import Path

logger = logging.getLogger(__name__)

PERIOD_SECONDS = 3


def show_life() -> None:
    try:
        Path(tempfile.gettempdir(), "gshare-alive").touch()
    except OSError as error:
        _warn_once(str(error))


@cache
def _warn_once(problem: str) -> None:
    logger.warning("Cannot show probes that this process is alive: %s", problem)
