"""What every sandbox sees of the machine. It is an allow-list, since the server's user can read far too much."""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from apps.runtimes import ssh
from apps.runtimes.kubernetes import session_files
from apps.runtimes.local import vs_code
from apps.runtimes.local.sandbox.mounts import Mounts
from apps.runtimes.volumes import Identity

HOSTNAME = "gshare"
IDENTITY = Identity()  # Whoever it is inside, its files are the server's user's outside.

_PROGRAMS = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "opt/cuda", "opt/nvidia", "opt/code-server", "nix/store")
_CACHES = ("var/cache/fontconfig", "var/lib/texmf")
# What CUDA and numerical libraries read. The cgroups are not among it.
_HARDWARE = ("sys/block", "sys/bus", "sys/class", "sys/dev", "sys/devices", "sys/kernel/mm", "sys/module")
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "os-release", "lsb-release", "debian_version"),
    *("ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "ssh/moduli", "ssh/ssh_known_hosts"),
    *("localtime", "timezone", "locale.alias", "protocols", "services", "gai.conf", "mime.types", "magic", "shells"),
    *("bash.bashrc", "bashrc", "profile", "bash_completion", "inputrc", "terminfo", "vim", "nanorc", "emacs"),
    *("tmux.conf", "screenrc", "gitconfig", "pip.conf", "manpath.config", "groff", "fonts", "matplotlibrc", "texmf"),
    *("python3*", "R", "perl", "java-*", "ImageMagick-*", "openmpi", "OpenCL", "vulkan", "glvnd"),
)
# A Python's folder may be a checkout, or ~/.local, so it is not shown whole.
_PARTS_OF_PYTHON = (
    *("bin", "lib", "lib64", "libexec", "include", "ssl", "compiler_compat", "pyvenv.cfg", "etc/jupyter"),
    *("share/terminfo", "share/zoneinfo", "share/code-server"),
    *("share/jupyter/lab", "share/jupyter/labextensions", "share/jupyter/nbconvert", "share/jupyter/kernels"),
)
_VARIABLES_WITH_PATHS = ("CUDA_HOME", "CUDA_PATH", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE")
_PUBLIC_AUTHORITIES = ("ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/ca-bundle.pem")
_PROC = Path("/proc")
PROJECT = Path(__file__).parents[4]
_CODE = ("apps/__init__.py", "apps/core", "apps/runtimes")


def show_system(mounts: Mounts) -> None:
    for name in (*_PROGRAMS, *_CACHES, *_HARDWARE):
        mounts.show(Path("/", name))
    for path in _settings():
        mounts.show(path)
    for name in _VARIABLES_WITH_PATHS:
        if len((path := Path(os.environ.get(name, ""))).parts) > 1 and path.is_absolute():
            mounts.show(path)
    mounts.hide(Path("/usr/local/etc"))
    _show_gshares_python(mounts)
    if code_server := vs_code.program():
        _show_code_server(mounts, code_server)


def show_processes(mounts: Mounts) -> None:
    mounts.mount(_PROC, "--proc")
    if os.geteuid():
        return
    # The runs of a server that is root own the rest of /proc, and through /proc/sys could take the machine.
    for path in _PROC.iterdir():
        if path.name.isdecimal() or path.is_symlink():
            continue
        if path.stat().st_mode & 0o004:
            mounts.show(path)
        else:
            mounts.mount(path, "--ro-bind", str(path) if path.is_dir() else os.devnull)
    mounts.hide(_PROC / "sys/fs/binfmt_misc")  # systemd mounts it on first use, and it would arrive writable.


def show_environment(mounts: Mounts, prefix: Path) -> None:
    """A Python or conda environment that an admin offers, with the Python that it was made from."""
    mounts.show(prefix)
    interpreters = [prefix / "bin" / "python"]
    with suppress(OSError):
        for line in (prefix / "pyvenv.cfg").read_text(errors="replace").splitlines():
            name, _, value = map(str.strip, line.partition("="))
            if name == "home":
                interpreters.append(Path(value, "python3"))
    for interpreter in interpreters:
        # Whoever can write to the environment chooses these, and is to be shown nothing but a Python.
        real = Path(os.path.realpath(interpreter))
        if real.name.startswith("python") and any(real.parent.parent.glob("lib*/python3*/os.py")):
            mounts.show(interpreter)
            _show_python(mounts, real.parent.parent)


def files() -> dict[str, str]:
    """Those that stand in for the machine's, by path."""
    as_in_a_pod = session_files.contents(IDENTITY)
    return {
        f"{session_files.FOLDER}/shell": as_in_a_pod["shell"],
        "/etc/passwd": as_in_a_pod[session_files.ACCOUNTS],
        # With a group named tty, sshd would try to hand it each terminal, and fail.
        "/etc/group": f"root:x:0:\nnogroup:x:65534:\n{ssh.USER}:x:{IDENTITY.gid}:\n",
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
        "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n{text_of(Path('/etc/hosts'))}",
    }


def public_authorities() -> str:
    return next(filter(None, (text_of(Path("/etc", name)) for name in _PUBLIC_AUTHORITIES)), "")


def text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def _settings() -> Iterator[Path]:
    """Only those that anybody with an account may read."""
    for pattern in _SETTINGS:
        with suppress(OSError):
            yield from (path for path in Path("/etc").glob(pattern) if path.stat().st_mode & 0o004)


def _show_gshares_python(mounts: Mounts) -> None:
    mounts.show(Path(sys.executable))
    packages = [Path(entry) for entry in sys.path if Path(entry).name in {"site-packages", "dist-packages"}]
    prefixes = {sys.prefix, sys.base_prefix}
    if Path(site.getusersitepackages()) in packages:
        prefixes.add(site.getuserbase())
    for prefix in prefixes:
        _show_python(mounts, Path(prefix))
    for folder in packages:
        mounts.show(folder)
    if PROJECT not in packages:
        mounts.hide(PROJECT)  # A checkout may hold anything, such as a .env.
    mounts.hide(Path(".env"))
    for name in _CODE:
        mounts.show(PROJECT / name)


def _show_code_server(mounts: Mounts, program: Path) -> None:
    mounts.show(program)
    folder = program.resolve().parent.parent
    if folder.name.startswith("code-server"):  # As its own installer leaves it.
        mounts.show(folder)
    elif (folder / "share" / "code-server").is_dir():  # As conda does.
        _show_python(mounts, folder)


def _show_python(mounts: Mounts, prefix: Path) -> None:
    for name in _PARTS_OF_PYTHON:
        mounts.show(prefix / name)
