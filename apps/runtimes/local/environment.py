"""What the processes that this runtime starts inherit from the server."""

import json
import os
import shutil
import site
import sys
from pathlib import Path

from apps.runtimes.local import personal_python, relocation
from apps.runtimes.local.run_folder import Launch

# A person's variables travel in this one, so that none of them can affect the supervisor.
PERSONAL_VARIABLES = "GSHARE_PERSONAL_VARIABLES"
RELAY_VARIABLE = "GSHARE_RELAY"  # A `RelayLock`, as JSON.

# An allow-list, since no list of secrets is complete. Proxy addresses are off it: they can hold passwords.
INHERITED = frozenset(
    {
        "CUDA_HOME",
        "CUDA_PATH",
        "LANG",
        "LANGUAGE",
        "LC_ALL",
        "LC_CTYPE",
        "LD_LIBRARY_PATH",
        "LOGNAME",
        "PATH",
        "PIP_CERT",
        "REQUESTS_CA_BUNDLE",
        "SSL_CERT_DIR",
        "SSL_CERT_FILE",
        "TMPDIR",
        "TZ",
        "USER",
    }
)


def module_command(module: str, *arguments: Path) -> list[str]:
    # -P keeps the working folder off the import path, where a person's random.py would break JupyterLab.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def module_environment() -> dict[str, str]:
    """The allowed variables, and what a module of ours needs to import the same code as the server."""
    project = Path(__file__).parents[3]
    import_path = [*filter(os.path.isabs, sys.path), str(project)]
    return {name: value for name, value in os.environ.items() if name in INHERITED} | {
        "PYTHONPATH": os.pathsep.join(import_path),
        "PYTHONUSERBASE": site.getuserbase(),
    }


def forget_import_path() -> None:
    """Keep the server's import path from this process's children. Python has read it by now."""
    del os.environ["PYTHONPATH"], os.environ["PYTHONUSERBASE"]


def enter_workspace(launch: Launch) -> Path:
    """Turn this process's surroundings from the server's into the person's. Return the folder of their Python."""
    home = Path(launch.workspace)
    os.chdir(home)
    forget_import_path()
    relocation.settle(home.parents[1], [home, *map(Path, launch.volumes)])
    prefix = personal_python.prepare(home)
    commands = [prefix / "bin", home / ".local" / "bin", *os.get_exec_path(), Path(sys.executable).parent]
    os.environ["SHELL"] = shutil.which("bash") or "/bin/sh"
    os.environ.update(json.loads(os.environ.pop(PERSONAL_VARIABLES, "{}")))
    os.environ.update(PATH=os.pathsep.join(map(str, commands)), VIRTUAL_ENV=str(prefix))
    return prefix
