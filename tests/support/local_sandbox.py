"""Deciding for a test what this machine's sandbox can do."""

import os

from apps.runtimes.local.sandbox import support
from apps.runtimes.local.sandbox.support import Problem, Support

WORKS = Support()
MISSING = Support(Problem("bubblewrap is not installed.", "Run: sudo apt install bubblewrap"))
OFFLINE = Support(no_way_out=Problem("The machine lacks nftables.", "Run: sudo apt install nftables"))


def pretend(found, settings, monkeypatch):
    settings.LOCAL_SANDBOX = True
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(support, "of_this_machine", lambda _: found)
