"""The process that is a run's JupyterLab."""

import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from apps.core.disk_room import Room
from apps.runtimes import jupyter_script
from apps.runtimes.local import environment, relay, vs_code
from apps.runtimes.local.run_folder import Launch, RunFolder
from apps.runtimes.parking import cells_script, orders


def serve(run: RunFolder) -> None:
    launch = run.read_launch()
    is_safe_mode = bool(os.environ.pop(jupyter_script.SAFE_MODE_VARIABLE, ""))
    platforms, code_server = dict(os.environ), vs_code.program()
    prefix = environment.enter_workspace(launch)
    relay.start_beside(run)
    _install_kernel(run, prefix)
    jupyters = _jupyter_variables(run, prefix)
    home = jupyter_script.Home(os.environ | jupyters, [prefix], is_safe_mode=is_safe_mode)
    os.environ.clear()
    os.environ.update(platforms | jupyters)

    # jsonschema does without this checker of a format that Jupyter never uses. Loading it is half of a start.
    sys.modules["rfc3987_syntax"] = None  # type: ignore[assignment]  # This is how an import is made to fail.
    jupyter_script.isolate(home)
    if launch.cards is not None:
        cells_script.install(orders.address_of(run.run_id))
    from jupyter_server.serverapp import ServerApp
    from jupyterlab.labapp import LabApp

    class SessionServer(ServerApp):
        """Writes down its port, in place of the two files in which Jupyter would store the token."""

        def write_server_info_file(self) -> None:
            run.write_port(self.port)

        def write_browser_open_files(self) -> None:
            pass

        async def cleanup_kernels(self) -> None:
            """The supervisor ends them. Jupyter would never exit if it found one that is being restarted."""

    LabApp.serverapp_class = SessionServer
    # Not a login shell, because /etc/profile would reset PATH.
    terminals = {"terminado_settings": {"shell_command": [home.shell]}}
    defaults: dict[str, dict[str, Any]] = {"ServerApp": terminals, "ContentsManager": {"allow_hidden": True}}
    jupyter_script.serve(home, _options(launch), {**defaults, "ServerProxy": vs_code.proxy_settings(code_server)})


def _install_kernel(run: RunFolder, prefix: Path) -> None:
    # A kernel that watched its parent would quit unsaved when JupyterLab crashes. The supervisor ends it.
    arguments = ["-m", "ipykernel_launcher", "-f", "{connection_file}", "--IPKernelApp.parent_handle=0"]
    python = prefix / "bin" / "python"
    kernel = {
        "argv": [str(python) if os.access(python, os.X_OK) else sys.executable, *arguments],
        "display_name": "Python 3",
        "language": "python",
        "metadata": {"debugger": True},
    }
    folder = run.jupyter_data / "kernels" / "python3"
    folder.mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps(kernel))


def _jupyter_variables(run: RunFolder, prefix: Path) -> dict[str, str]:
    jupyter_data = [run.jupyter_data, prefix / "share" / "jupyter"]
    return {
        "JUPYTER_PATH": os.pathsep.join(map(str, jupyter_data)),
        # It holds the key that signs cookies, so no cookie outlasts its run.
        "JUPYTER_RUNTIME_DIR": str(run.jupyter_data / "runtime"),
    }


def _options(launch: Launch) -> dict[str, object]:
    # The trash is on the same disk, so what is moved there makes no room.
    no_trash = {"FileContentsManager.delete_to_trash": False, "FileContentsManager.always_delete_dir": True}
    return {
        **(no_trash if Room.at(Path(launch.workspace)).is_full else {}),
        "ServerApp.ip": "127.0.0.1",
        "ServerApp.port": _free_port(),
        "ServerApp.port_retries": 50,
        "ServerApp.base_url": launch.base_path,
        "ServerApp.root_dir": launch.workspace,
        "ServerApp.allow_root": True,
        "ServerApp.open_browser": False,
        "LabApp.news_url": None,
        "LabApp.check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "LabApp.extension_manager": "readonly",
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


if __name__ == "__main__":
    serve(RunFolder(Path(sys.argv[1])))
