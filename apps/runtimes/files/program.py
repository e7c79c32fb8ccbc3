"""The file server as a command, for a Python that has none of gShare. Its source travels in the environment."""

import base64
import hashlib
import json
import zlib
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
_SOURCES = {name: (_PROJECT / name.replace(".", "/")).with_suffix(".py").read_text("utf-8") for name in MODULES}
# Packed, since every report of a cluster lists it with each of these pods.
_PACKED = base64.b64encode(zlib.compress(json.dumps(_SOURCES).encode())).decode()
VERSION = hashlib.sha256(json.dumps(_SOURCES).encode()).hexdigest()

_LOAD = """\
import base64, json, os, sys, types, zlib
for name, source in json.loads(zlib.decompress(base64.b64decode(os.environ.pop("GSHARE_MODULES")))).items():
    package, _, last = name.rpartition(".")
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
    setattr(sys.modules.setdefault(package, types.ModuleType(package)), last, module)
module.main()
"""
PYTHON_ARGUMENTS = ("-I", "-S", "-X", "utf8", "-c", _LOAD)


def environment(lock: RelayLock, **settings: object) -> dict[str, str]:
    """`server_script.main` says what the settings are."""
    told = json.dumps({**asdict(lock), "linger_seconds": LINGER_SECONDS, **settings})
    return {"GSHARE_MODULES": _PACKED, "GSHARE_FILE_SERVER": told}
