"""Starts the platform's JupyterLab so that nothing in the home folder can stop, open or lock it.

The server imports its own packages, runs only the image's configuration files, and starts without the person's
variables. It takes from the home folder only what `Home` has checked. Kernels and terminals see all of it.

This file is sent with the pod and runs in JupyterLab's own Python, under `-I`: 3.8 or later, and nothing but the
standard library and Jupyter. Its arguments are JupyterLab's options, each as `--Class.name=value`.
"""

from __future__ import annotations

import ast
import gc
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PERSONAL_PREFIX = "GSHARE_PERSONAL_"  # A person's variable waits under this until the server has started.
SAFE_MODE_VARIABLE = "GSHARE_SAFE_MODE"
SETUP_VARIABLE = "GSHARE_SETUP"  # A program to begin beside the server, in the person's surroundings.
PARKING = Path("/run/gshare/parking")  # Only in a pod that has cards.
MAX_FILE_BYTES = 2**20
TRIAL_SECONDS = 45
CONFIG_NAMES = ("jupyter_config", "jupyter_notebook_config", "jupyter_server_config", "jupyter_lab_config")
ANNOUNCEMENTS = "@jupyterlab/apputils-extension:announcements"  # The one part of JupyterLab that nothing depends on.


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 2**63


def _is_count(value: object) -> bool:
    return isinstance(value, int) and _is_amount(value)


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_words(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_text, value))


def _is_shell_choice(value: Any) -> bool:
    command: Any = value.get("shell_command") if isinstance(value, dict) and len(value) == 1 else None
    return bool(_is_words(command) and command and shutil.which(command[0]))


# An allow-list, since every release of Jupyter adds ways to move or guard a server. Each option has the class that
# takes it, so that it works under whichever of its present and former names it was set.
HARMLESS_OPTIONS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "allow_hidden": ("ContentsManager", _is_flag),
    "hide_globs": ("ContentsManager", _is_words),
    "delete_to_trash": ("FileContentsManager", _is_flag),
    "always_delete_dir": ("FileContentsManager", _is_flag),
    "default_kernel_name": ("MappingKernelManager", _is_text),
    "cull_idle_timeout": ("MappingKernelManager", _is_count),
    "cull_connected": ("MappingKernelManager", _is_flag),
    "cull_busy": ("MappingKernelManager", _is_flag),
    "iopub_data_rate_limit": ("ZMQChannelsWebsocketConnection", _is_amount),
    "iopub_msg_rate_limit": ("ZMQChannelsWebsocketConnection", _is_amount),
    "terminado_settings": ("ServerApp", _is_shell_choice),
    "custom_css": ("LabApp", _is_flag),
}


class Home:
    """What the server takes from a home folder.

    `environment` is the one for kernels and terminals. `prefixes` are where pip installs, besides ~/.local.
    """

    def __init__(self, environment: Mapping[str, str], prefixes: Sequence[Path] = (), *, is_safe_mode: bool) -> None:
        self.environment = dict(environment)
        self.is_safe_mode = is_safe_mode
        self.path = Path(environment["HOME"])
        self.scratch = Path(environment["JUPYTER_RUNTIME_DIR"], "gshare")
        self.prefixes = [] if is_safe_mode else [*prefixes, self.path / ".local"]
        shared = Path(environment.get("XDG_DATA_HOME") or self.path / ".local/share")
        self.config = self.folder("JUPYTER_CONFIG_DIR", self.path / ".jupyter")
        self.data = self.folder("JUPYTER_DATA_DIR", shared / "jupyter")
        self.config_folders = [*(prefix / "etc/jupyter" for prefix in reversed(self.prefixes)), self.config]
        self.shell = shutil.which(environment.get("SHELL", "")) or shutil.which("bash") or "/bin/sh"
        self.environment["SHELL"] = self.shell  # VS Code's terminals and IPython would try one that is missing.

    def folder(self, variable: str, default: Path) -> Path:
        """The person's or, if that cannot be used, one that lasts for this run. It may be a link to a former volume."""
        chosen = self.path / (self.environment.get(variable) or default)
        if not self.is_safe_mode:
            with suppress(OSError):
                chosen.mkdir(mode=0o700, parents=True, exist_ok=True)
                if os.access(chosen, os.R_OK | os.X_OK):
                    return chosen
            say(f"{chosen} is not a folder that can be used, so JupyterLab does without it.")
        with suppress(OSError):
            (self.scratch / variable).mkdir(parents=True, exist_ok=True)
        return self.scratch / variable

    def holds(self, path: str) -> bool:
        """A relative path counts, since the home folder is the working folder."""
        return not Path(path).is_absolute() or self.path in (Path(path), *Path(path).parents)

    def options(self) -> dict[str, dict[str, Any]]:
        """Its configuration files are read, and never run."""
        taken: dict[str, dict[str, Any]] = {}
        for path in self._config_files():
            ignored = set()
            for section, name, value in assignments(path):
                taker, is_valid = HARMLESS_OPTIONS.get(name, ("", None))
                if is_valid and is_valid(value):
                    taken.setdefault(taker, {})[name] = value
                elif name != "jpserver_extensions":
                    ignored.add(f"{section}.{name}")
            if ignored:
                say(f"JupyterLab ignores {', '.join(sorted(ignored))} in {path}.")
        return taken

    def packages(self) -> list[str]:
        version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
        return [str(prefix / "lib" / version / "site-packages") for prefix in self.prefixes]

    def server_extensions(self) -> list[str]:
        """Those that it both enables and supplies. It can neither disable nor replace the image's."""
        enabled: dict[str, object] = {}
        for folder in self.config_folders:
            parts = sorted(folder.glob("jupyter_server_config.d/*.json"))
            for path in (*parts, *(folder / f"jupyter_server_config.{kind}" for kind in ("py", "json"))):
                for _, name, value in assignments(path):
                    if name == "jpserver_extensions" and isinstance(value, dict):
                        enabled.update(value)
        modules = {name: name.partition(".")[0] for name, is_on in enabled.items() if is_on and _is_text(name)}
        return [
            name
            for name, module in modules.items()
            if module.isidentifier() and PathFinder.find_spec(module, self.packages()) and not find_spec(module)
        ]

    def front_end_config(self, kind: str, section: str) -> dict[str, Any]:
        """Jupyter's `page_config` could also change the page's address and token, or switch its core off."""
        found: dict[str, Any] = {}
        for folder in self.config_folders:
            found.update(read_json(folder / kind / f"{section}.json"))
        if section == "default_setting_overrides":
            return {plugin: settings for plugin, settings in found.items() if isinstance(settings, dict)}
        if section != "page_config":
            return found
        switches = found.get("disabledExtensions")
        names = [name for name, is_off in switches.items() if is_off] if isinstance(switches, dict) else []
        optional = [name for name in names if name == ANNOUNCEMENTS or not name.startswith("@jupyterlab/")]
        return {"disabledExtensions": dict.fromkeys(optional, True)}

    def _config_files(self) -> Iterator[Path]:
        """Later ones win, as in Jupyter."""
        for name in CONFIG_NAMES:
            for folder in self.config_folders:
                yield from (folder / f"{name}.py", folder / f"{name}.json")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """Empty for anything but a small file of text. Opening a pipe would wait for ever."""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_text(encoding=encoding)
    return ""


def read_json(path: Path, encoding: str = "utf-8") -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(read_text(path, encoding)), dict):
            return found
    return {}


def assignments(path: Path) -> Iterator[tuple[str, str, Any]]:
    """Each `c.Section.name = value` in a configuration file. A value that takes computing is None."""
    encoding = "utf-8-sig"  # Only here: Jupyter reads the other files itself, and fails at a byte order mark.
    text = read_text(path, encoding)
    if path.suffix == ".json":
        if not (sections := read_json(path, encoding)) and "".join(text.split()) not in ("", "{}"):
            say(f"JupyterLab ignores {path}, which is not a valid JSON object.")
        for section, options in sections.items():
            if isinstance(options, dict):
                yield from ((section, name, value) for name, value in options.items())
        return
    try:
        statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        say(f"JupyterLab ignores {path}, which is not valid Python.")
        return
    for statement in statements:
        target = statement.targets[0] if isinstance(statement, ast.Assign) else None
        if isinstance(target, ast.Attribute) and isinstance(target.value, ast.Attribute):
            value = None
            with suppress(ValueError, TypeError, RecursionError):
                value = ast.literal_eval(statement.value)  # type: ignore[attr-defined]  # It is an assignment.
            yield target.value.attr, target.attr, value


def is_whole_extension(manifest: Path) -> bool:
    """JupyterLab serves no page at all if one prebuilt extension lacks what it reads. A full disk leaves such."""
    package, installed = read_json(manifest), manifest.with_name("install.json")
    try:
        described = [package["name"], package["version"], package["jupyterlab"]["_build"]["load"]]
    except (KeyError, TypeError):
        return False
    return (
        _is_words(described)
        and _is_words(package["jupyterlab"].get("disabledExtensions") or [])
        and all(isinstance(package.get(key, {}), (dict, str)) for key in ("repository", "dependencies"))
        and (not installed.exists() or bool(read_json(installed)))
    )


def isolate(home: Home) -> None:
    """Settle where Jupyter looks. It comes before every other import of Jupyter's, since those copy these functions."""
    from jupyter_core import paths

    config_path = [path for path in paths.jupyter_config_path() if not home.holds(path)]
    first = [path for path in os.environ.get("JUPYTER_PATH", "").split(os.pathsep) if not home.holds(path)]
    own = [home.data, *(prefix / "share/jupyter" for prefix in home.prefixes)]
    if home.is_safe_mode:
        install_plain_kernel(home)
        first = []
    data_path = [*first, *map(str, own), *(path for path in paths.jupyter_path() if not home.holds(path))]

    paths.jupyter_config_dir = lambda: str(home.config)
    paths.jupyter_config_path = lambda: list(config_path)
    paths.jupyter_data_dir = lambda: str(home.data)
    paths.jupyter_path = lambda *names: [str(Path(path, *names)) for path in dict.fromkeys(data_path)]
    os.environ.update(
        JUPYTERLAB_SETTINGS_DIR=str(home.folder("JUPYTERLAB_SETTINGS_DIR", home.config / "lab/user-settings")),
        JUPYTERLAB_WORKSPACES_DIR=str(home.folder("JUPYTERLAB_WORKSPACES_DIR", home.config / "lab/workspaces")),
        SHELL=home.shell,
    )

    from jupyter_core import application

    app: Any = application.JupyterApp
    app.config_file_paths = property(lambda _: list(config_path))
    app.migrate_config = lambda _: None  # It would copy IPython's old files into ~/.jupyter.
    filter_front_end_config(home, config_path)
    skip_broken_files(home)


def install_plain_kernel(home: Home) -> None:
    arguments = ["-I", "-m", "ipykernel_launcher", "-f", "{connection_file}", "--IPKernelApp.parent_handle=0"]
    kernel = {
        "argv": [sys.executable, *arguments],
        "env": {"IPYTHONDIR": str(home.scratch / "ipython")},
        "display_name": "Python 3 (safe mode)",
        "language": "python",
    }
    (home.data / "kernels/python3").mkdir(parents=True, exist_ok=True)
    (home.data / "kernels/python3/kernel.json").write_text(json.dumps(kernel))


def filter_front_end_config(home: Home, config_path: Sequence[str]) -> None:
    from jupyter_server.config_manager import recursive_update
    from jupyter_server.services.config import manager

    config_manager: Any = manager.ConfigManager
    read_all = config_manager.get
    persons = {str(home.config)} - set(config_path)

    def get(self: Any, section_name: str) -> Any:
        self.read_config_path = [path for path in self.read_config_path if not (path in persons or home.holds(path))]
        found = read_all(self, section_name)
        if not section_name.startswith("jupyter_"):  # Those are the server's own.
            kind = getattr(self, "config_dir_name", "serverconfig")
            recursive_update(found, home.front_end_config(kind, section_name))
        return found

    config_manager.get = get


def skip_broken_files(home: Home) -> None:
    """One broken extension or file of settings would otherwise fail the request that lists them all."""
    import jupyterlab_server.config
    import jupyterlab_server.settings_utils

    extensions: Any = jupyterlab_server.config
    settings: Any = jupyterlab_server.settings_utils
    try:
        find_extensions, find_schemas, read_settings = extensions.iglob, settings.glob, settings._get_user_settings
    except AttributeError:
        return  # The image has a JupyterLab that is built otherwise, which is no reason to refuse it.

    def whole_extensions(pattern: str) -> Iterable[str]:
        return [path for path in find_extensions(pattern) if is_whole_extension(Path(path))]

    def whole_schemas(pattern: str, **named: Any) -> Iterable[str]:
        return [path for path in find_schemas(pattern, **named) if not home.holds(path) or read_json(Path(path))]

    def settings_or_defaults(folder: str, name: str, schema: object) -> Any:
        try:
            return read_settings(folder, name, schema)
        except Exception:
            say(f"JupyterLab cannot read your settings for {name}, and uses its defaults.")
            return read_settings(str(home.scratch / "none"), name, schema)

    extensions.iglob = whole_extensions
    settings.glob = whole_schemas
    settings._get_user_settings = settings_or_defaults


def serve(home: Home, options: Mapping[str, object], defaults: Mapping[str, Mapping[str, Any]] | None = None) -> None:
    """Run JupyterLab, after `isolate`. The home folder's harmless options win over `defaults`, and never `options`."""
    if setup := home.environment.pop(SETUP_VARIABLE, ""):
        with suppress(OSError):  # It goes into the background by itself.
            subprocess.run([sys.executable, "-I", "-c", setup], env=home.environment)  # noqa: S603 - gShare's own
    import jupyterlab.labapp  # noqa: F401 - once, for the trial and the server
    from traitlets.config import Config

    config = Config({section: dict(values) for section, values in (defaults or {}).items()})
    config.merge(Config(home.options()))
    if home.is_safe_mode:
        say("JupyterLab is in safe mode, without the home folder's settings, extensions, kernels and shell files.")
        shell = [bash, "--norc"] if (bash := shutil.which("bash")) else ["/bin/sh"]
        config.ServerApp.terminado_settings = {"shell_command": shell}
    extensions = home.server_extensions()
    if extensions and not passes_trial(home, options, config, extensions):
        say(f"JupyterLab does not work with the server extensions {', '.join(extensions)}, and starts without them.")
        extensions = []
    prepared(home, options, config, extensions).start()


def prepared(home: Home, options: Mapping[str, object], config: Any, extensions: Sequence[str]) -> Any:
    from jupyter_client.provisioning.factory import KernelProvisionerFactory
    from jupyter_core.paths import jupyter_path
    from jupyterlab.labapp import LabApp

    lab: Any = LabApp

    class ServerApp(lab.serverapp_class):  # type: ignore[misc]  # Each runtime has its own.
        def load_config_file(self, *arguments: Any, **named: Any) -> None:
            super().load_config_file(*arguments, **named)
            self.update_config(config)

        def find_server_extensions(self) -> None:
            super().find_server_extensions()
            self.jpserver_extensions.update(dict.fromkeys(extensions, True))

    if extensions:
        sys.path.extend(home.packages())  # Last, so that they add to the server's packages and replace none.
    lab.serverapp_class = ServerApp
    server = lab.initialize_server(argv=[f"--{name}={value}" for name, value in options.items()])
    # Jupyter would settle these two on first use, from the person's variables and by way of ~/.ipython.
    KernelProvisionerFactory.instance(parent=server).trait_values()
    legacy = [] if home.is_safe_mode else [str(home.path / ".ipython/kernels")]
    server.kernel_spec_manager.kernel_dirs = [*jupyter_path("kernels"), *legacy]
    os.environ.clear()  # What the server starts from here on is the person's.
    os.environ.update(home.environment)
    return server


def passes_trial(home: Home, options: Mapping[str, object], config: Any, extensions: Sequence[str]) -> bool:
    """An extension is code inside the server, so a server that nobody can reach tries them first."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    verdict, child_end = socket.socketpair()
    if not (child := os.fork()):
        try:
            os.setsid()
            server = prepared(home, {**options, "ServerApp.port": port}, config, extensions)
            server.write_server_info_file = server.write_browser_open_files = lambda: None
            base_path = str(options.get("ServerApp.base_url", "/"))
            question = (child_end, port, base_path, home.environment["JUPYTER_TOKEN"])
            server.io_loop.add_callback(threading.Thread(target=judge, args=question).start)
            server.start()
        except BaseException as error:
            say(f"A server extension ended JupyterLab's trial: {error!r}")
        finally:
            os._exit(1)
    child_end.close()
    verdict.settimeout(TRIAL_SECONDS)
    try:
        return verdict.recv(1) == b"y"
    except OSError:
        return False
    finally:
        verdict.close()
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)


def judge(verdict: socket.socket, port: int, base_path: str, token: str) -> None:
    def status(path: str, key: str) -> int:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", base_path + path, headers={"Authorization": f"token {key}"})
            return connection.getresponse().status

    found = []
    with suppress(Exception):
        found = [status("lab", token), status("api/kernels", token), status("api/kernels", "none")]
    verdict.send(b"y" if found == [200, 200, 403] else b"n")


def say(sentence: str) -> None:
    print(f"gShare: {sentence}", file=sys.stderr, flush=True)  # noqa: T201 - this is the run's log


def main(arguments: Sequence[str]) -> None:
    gc.set_threshold(100_000)  # Collecting garbage slows JupyterLab's start.
    is_safe_mode = bool(os.environ.pop(SAFE_MODE_VARIABLE, ""))
    waiting = [name for name in os.environ if name.startswith(PERSONAL_PREFIX)]
    personal = {name[len(PERSONAL_PREFIX) :]: os.environ.pop(name) for name in waiting}
    home = Home({**os.environ, **personal}, is_safe_mode=is_safe_mode)
    # `-I` has left out the image's own PYTHONPATH too.
    sys.path[:0] = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if not home.holds(path)]
    if not find_spec("jupyterlab"):
        say(f"{sys.executable} cannot import JupyterLab.")
        sys.exit(127)
    isolate(home)
    if address := read_json(PARKING / "settings.json").get("address"):
        script: dict[str, Any] = {"__name__": "cells"}
        exec(read_text(PARKING / "cells.py"), script)  # noqa: S102 - gShare's own, mounted read-only
        script["install"](address)
    serve(home, dict(argument[2:].split("=", 1) for argument in arguments if "=" in argument))


if __name__ == "__main__":
    main(sys.argv[1:])
