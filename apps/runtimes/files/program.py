"""The file server as a command, for a Python that has none of gShare. Its source travels in the environment."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from apps.runtimes.relay import RelayLock

LINGER_SECONDS = 120
# Each imports only those before it.
MODULES = (
    *(f"gsharectl.transfer.{name}" for name in ("entries", "tree", "room", "drafts", "stream")),
    *("apps.runtimes.count_script", "apps.runtimes.relay_script", "apps.runtimes.local.folders"),
    *(f"apps.runtimes.files.{name}_script" for name in ("archive", "http", "routes", "server")),
)
_PROJECT = Path(__file__).parents[3]
_SOURCES = {
    f"GSHARE_MODULE_{number}": f"#{name}\n{(_PROJECT / name.replace('.', '/')).with_suffix('.py').read_text('utf-8')}"
    for number, name in enumerate(MODULES)
}
VERSION = hashlib.sha256(json.dumps(_SOURCES).encode()).hexdigest()

_LOAD = f"""\
import os, sys, types
for number in range({len(MODULES)}):
    name, _, source = os.environ.pop("GSHARE_MODULE_%d" % number)[1:].partition("\\n")
    package, _, last = name.rpartition(".")
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
    setattr(sys.modules.setdefault(package, types.ModuleType(package)), last, module)
module.main()
"""
PYTHON_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", _LOAD)


def environment(lock: RelayLock, **settings: object) -> dict[str, str]:
    """`server_script.main` says what the settings are."""
    return _SOURCES | {"GSHARE_FILE_SERVER": json.dumps({**asdict(lock), "linger_seconds": LINGER_SECONDS, **settings})}
