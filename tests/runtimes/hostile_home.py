"""A home folder with all that people's dotfiles and `pip install` do to a Jupyter server, beside what must work."""

import json
import sysconfig

PACKAGES = f".local/lib/python{sysconfig.get_python_version()}/site-packages"  # Of this Python, not an image's.

SERVER_OPTIONS = """
c = get_config()
c.IdentityProvider.token = "mine"
c.PasswordIdentityProvider.hashed_password = "sha1:ab:cd"
c.ServerApp.certfile = "/gone/cert.pem"
c.ServerApp.keyfile = "/gone/key.pem"
c.ServerApp.ip = "0.0.0.0"
c.ServerApp.port = 1
c.ServerApp.sock = "jupyter.sock"
c.ServerApp.base_url = "/elsewhere/"
c.ServerApp.root_dir = "/gone"
c.ServerApp.identity_provider_class = "gone.Provider"
c.ServerApp.authorizer_class = "gone.Authorizer"
c.ServerApp.allow_origin = "*"
c.ServerApp.shutdown_no_activity_timeout = 1
c.ServerApp.terminals_enabled = False
c.ContentsManager.hide_globs = ["*.hidden"]
c.MappingKernelManager.cull_idle_timeout = "soon"
"""
EXTENSION = """
from tornado.web import RequestHandler

class Hello(RequestHandler):
    def get(self):
        self.finish("hello")

def _jupyter_server_extension_points():
    return [{"module": __name__}]

def _load_jupyter_server_extension(server):
    server.web_app.add_handlers(".*", [(server.base_url + "hello", Hello)])
"""
# These fail any Python that imports them but a kernel's, so that the kernel can show that it still sees them.
ONLY_KERNELS = 'import os; b"ipykernel" in open("/proc/self/cmdline", "rb").read() or os._exit(9)\n'
VARIABLES = {
    "PYTHONPATH": "libraries",
    "JUPYTER_NO_CONFIG": "1",
    "JUPYTER_GATEWAY_URL": "http://127.0.0.1:1",
    "JUPYTER_DEFAULT_PROVISIONER_NAME": "gone",
    "JUPYTER_PORT_RETRIES": "many",
    "JUPYTERLAB_DIR": "/gone",
    "JUPYTERLAB_WORKSPACES_DIR": "/proc/gone",
    "SHELL": "/gone/zsh",
}


def enabling(**extensions):
    return json.dumps({"ServerApp": {"jpserver_extensions": extensions}})


def prebuilt(name):
    return json.dumps({"name": name, "version": "1.0.0", "jupyterlab": {"_build": {"load": "static/entry.js"}}})


# By path. {packages} is ~/.local's site-packages.
FILES = {
    ".jupyter/jupyter_server_config.py": SERVER_OPTIONS,
    ".jupyter/jupyter_server_config.json": json.dumps({"ServerApp": {"token": "", "password": ""}}),
    ".jupyter/jupyter_server_config.d/off.json": enabling(jupyterlab=False, jupyter_server_terminals=False),
    ".jupyter/jupyter_server_config.d/list.json": "[]",
    ".jupyter/jupyter_config.py": "raise SystemExit(3)\n",
    ".jupyter/jupyter_lab_config.py": "import os; os._exit(4)\n",
    ".jupyter/jupyter_notebook_config.py": 'c.NotebookApp.token = ""\nc.NotebookApp.certfile = "/gone.pem"\n',
    ".jupyter/jupyter_notebook_config.json": json.dumps({"NotebookApp": {"nbserver_extensions": {"gone": 1}}}),
    ".jupyter/jupyter_notebook_config.d/list.json": "[1]",
    ".jupyter/labconfig/page_config.json": json.dumps(
        {"token": "mine", "disabledExtensions": {"@jupyterlab/application-extension": True, "unwanted": True}}
    ),
    ".jupyter/lab/user-settings/@jupyterlab/apputils-extension/themes.jupyterlab-settings": (
        '{"theme": "JupyterLab Dark"}'
    ),
    ".jupyter/lab/user-settings/@jupyterlab/terminal-extension/plugin.jupyterlab-settings": '{"fontSize": ',
    ".local/etc/jupyter/jupyter_server_config.json": json.dumps({"ServerApp": {"certfile": "/gone.pem"}}),
    ".local/etc/jupyter/jupyter_server_config.d/hello.json": enabling(hello_extension=True),
    ".local/share/jupyter/labextensions/mine/package.json": prebuilt("mine"),
    ".local/share/jupyter/labextensions/cut-short/package.json": '{"name": ',
    ".local/share/jupyter/labextensions/cut-short/schemas/cut-short/plugin.json": "",
    ".jupyter/lab/workspaces/default-37a8.jupyterlab-workspace": "",
    ".local/bin/jupyter-lab": "#!/bin/sh\nexit 5\n",
    "{packages}/hello_extension.py": EXTENSION,
    "{packages}/broken.pth": ONLY_KERNELS,
    "{packages}/usercustomize.py": ONLY_KERNELS,
    "{packages}/json5.py": "raise ImportError('An old copy of what the server needs, as typing_extensions 4.5 is.')\n",
    "libraries/my_library.py": "ANSWER = 42\n",
    "libraries/jinja2.py": "raise SystemExit(6)\n",
    "random.py": "raise SystemExit(7)\n",
    "notes.hidden": "",
    "notes.txt": "notes",
}
# What only safe mode gets past.
MAKE_WORSE = """
import pathlib
for name in (".bashrc", ".bash_profile"):
    pathlib.Path(name).write_text("exit")
pathlib.Path(".ipython/profile_default/startup/leave.py").write_text("import os; os._exit(8)")
"""
FURNISH = """
import json, os, pathlib, sys
for name, text in json.loads(sys.argv[1]).items():
    path = pathlib.Path(name.format(packages=".local/lib/python%d.%d/site-packages" % sys.version_info[:2]))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
kernel = pathlib.Path(".local/share/jupyter/kernels/mine/kernel.json")
kernel.parent.mkdir(parents=True)
argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
kernel.write_text(json.dumps({"argv": argv, "display_name": "Mine", "language": "python"}))
"""
