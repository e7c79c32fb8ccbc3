"""What the processes that this runtime starts inherit from the server."""

import json
import os
import shutil
import site
import sys
from collections.abc import Mapping
from pathlib import Path

from apps.runtimes.local import personal_python, relocation
from apps.runtimes.local.run_folder import Launch

# A person's variables travel in numbered ones of this name, so that none of them can affect the supervisor.
_PERSONAL_VARIABLES = "GSHARE_PERSONAL_VARIABLES"
_PART_LENGTH = 30_000  # In characters. Linux takes 128 KiB in one variable.
SANDBOX_VARIABLE = "GSHARE_SANDBOX"  # What a supervisor tells its sandbox, as JSON.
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


def packed(personal: Mapping[str, str]) -> dict[str, str]:
    text = json.dumps(dict(personal), ensure_ascii=False)
    starts = range(0, len(text), _PART_LENGTH)
    return {f"{_PERSONAL_VARIABLES}_{number}": text[at : at + _PART_LENGTH] for number, at in enumerate(starts)}


def _unpack() -> dict[str, str]:
    parts: list[str] = []
    while (part := os.environ.pop(f"{_PERSONAL_VARIABLES}_{len(parts)}", None)) is not None:
        parts.append(part)
    return dict(json.loads("".join(parts) or "{}"))


def forget_import_path() -> None:
    """Keep the server's import path from this process's children. Python has read it by now."""
    del os.environ["PYTHONPATH"], os.environ["PYTHONUSERBASE"]


def enter_workspace(launch: Launch) -> Path:
    """Turn this process's surroundings from the server's into the person's. Return the folder of their Python."""
    home = Path(launch.workspace)
    os.chdir(home)
    forget_import_path()
    if not launch.is_in_sandbox:  # There, the supervisor keeps the record.
        move = relocation.pending(home, launch.volumes)
        if relocation.carry_out(move):
            relocation.note_done(move)
    lender = Path(launch.environment) if launch.environment else None
    prefix = personal_python.prepare_from(lender, home) if lender else personal_python.prepare(home)
    commands = [prefix / "bin", home / ".local" / "bin", *([lender / "bin"] if lender else [])]
    commands += [*map(Path, os.get_exec_path()), Path(sys.executable).parent]
    os.environ["SHELL"] = shutil.which("bash") or "/bin/sh"
    os.environ.update(_unpack())
    os.environ.update(PATH=os.pathsep.join(map(str, commands)), VIRTUAL_ENV=str(prefix))
    return prefix
