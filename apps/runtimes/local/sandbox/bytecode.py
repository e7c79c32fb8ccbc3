"""A sandbox cannot keep what Python compiles, so packages that come uncompiled, as from uv, would slow every start."""

import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from apps.runtimes.local.environment import module_environment

STARTED_IN_EVERY_SESSION = ("jupyterlab.labapp", "ipykernel.kernelapp", "jupyter_server_proxy.config")


def compile_meanwhile(modules: Sequence[str] = STARTED_IN_EVERY_SESSION) -> threading.Thread | None:
    """Import these once outside, in another process, unless that has been done or would keep nothing."""
    if not (missing := [name for name in modules if _lacks_bytecode(name)]):
        return None
    command = [sys.executable, "-P", "-c", f"import {', '.join(missing)}"]
    options = {"env": module_environment(), "capture_output": True}
    thread = threading.Thread(target=subprocess.run, args=[command], kwargs=options, daemon=True)
    thread.start()
    return thread


def _lacks_bytecode(name: str) -> bool:
    package, _, module = name.partition(".")
    if not ((spec := importlib.util.find_spec(package)) and spec.origin):
        return False
    source = Path(spec.origin).with_name(f"{module}.py")
    return os.access(source.parent, os.W_OK) and not Path(importlib.util.cache_from_source(str(source))).exists()
