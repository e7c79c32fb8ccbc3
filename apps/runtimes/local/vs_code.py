"""VS Code, on a machine that has code-server. JupyterLab starts it when it is first asked for, as in a pod."""

import shutil
from pathlib import Path
from typing import Any

_OPTIONS = (
    *("--socket={unix_socket}", "--auth=none", "--disable-telemetry", "--disable-update-check"),
    *("--disable-workspace-trust", "--disable-getting-started-override"),
)


def program() -> Path | None:
    return Path(found) if (found := shutil.which("code-server")) else None


def proxy_settings(code_server: Path | None) -> dict[str, Any]:
    """For jupyter-server-proxy."""
    entry = {
        "command": [str(code_server), *_OPTIONS, "."],
        "unix_socket": True,
        "timeout": 120,
        "launcher_entry": {"title": "VS Code", "category": "Other"},
    }
    return {"servers": {"vscode": entry}} if code_server else {}
