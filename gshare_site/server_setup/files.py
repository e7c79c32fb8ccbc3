"""Writing a server's folders and files, from the templates in deploy/server."""

import os
import pwd
import re
import shlex
import shutil
import socket
import sys
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gshare_site.folders import RESOURCES
from gshare_site.server_setup.site import HTTPS_PORT, Refused, Site, plain

_UNITS = "etc/systemd/system"
_COMMAND = "usr/local/bin/gshare"
_WEBROOT = "var/www/gshare"
_MARK = "Written by `gshare set_up_server`"
_STAND_IN_DAYS = 7


def write_all(site: Site, account: pwd.struct_passwd) -> list[Path]:
    layout, values = site.layout, _values(site, account)
    generated = {
        layout / _COMMAND: ("gshare", 0o755),
        layout / "etc/gshare/take-certificate": ("take-certificate", 0o755),
        layout / f"{_UNITS}/gshare.service": ("gshare.service", 0o644),
        layout / f"{_UNITS}/gshare-snapshot.service": ("gshare-snapshot.service", 0o644),
        layout / f"{_UNITS}/gshare-snapshot.timer": ("gshare-snapshot.timer", 0o644),
        layout / f"{_UNITS}/user@{account.pw_uid}.service.d/gshare.conf": ("user-manager.conf", 0o644),
    }
    for path in generated:
        if os.path.lexists(path) and not (path.is_file() and _MARK.encode() in path.read_bytes()):
            raise Refused(f"{path} exists, and this command did not write it. Move it away first.")
    for folder in (site.data, site.snapshots):
        if folder.exists() and folder.stat().st_uid != account.pw_uid and any(folder.iterdir()):
            raise Refused(f"{folder} holds files and is not {account.pw_name}'s. Name a new folder, or chown it.")

    os.umask(0o022)
    for folder in (site.data, site.snapshots):
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, account.pw_uid, account.pw_gid)
        folder.chmod(0o700)
    (layout / _WEBROOT).mkdir(parents=True, exist_ok=True)
    texts = {path: (_rendered(template, values), mode) for path, (template, mode) in generated.items()}
    if not layout.settings.exists():
        texts[layout.settings] = (_rendered("gshare.env", values), 0o640)
    if not (layout.tls / "fullchain.pem").exists():
        key, certificate = _stand_in_certificate(site)
        texts |= {layout.tls / "privkey.pem": (key, 0o640), layout.tls / "fullchain.pem": (certificate, 0o640)}
    for path, (text, mode) in texts.items():
        _write(path, text, mode, group=-1 if mode & 0o004 else account.pw_gid)
    return list(texts)


def _values(site: Site, account: pwd.struct_passwd) -> dict[str, object]:
    every_address = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"  # noqa: S104 - it is the way in
    flags = f"--host {every_address} --port {site.port}"
    if site.port == HTTPS_PORT:
        flags += f" --http-port 80 --acme-webroot {site.layout / _WEBROOT}"
    # CUDA makes this device file on first use, which a sandbox is not allowed to.
    modprobe = shutil.which("nvidia-modprobe")
    return {
        "user": account.pw_name,
        "uid": account.pw_uid,
        "gid": account.pw_gid,
        "python": shlex.quote(sys.executable),
        "command": site.layout / _COMMAND,
        "flags": flags,
        "load_driver": f"ExecStartPre=-+{plain(Path(modprobe))} -c0 -u\n" if modprobe else "",
        "data": site.data,
        "snapshots": site.snapshots,
        "settings": site.layout.settings,
        "tls": site.layout.tls,
        "variables": "".join(f"{name}={shlex.quote(value)}\n" for name, value in site.variables.items()),
    }


def _rendered(template: str, values: Mapping[str, object]) -> str:
    text = (RESOURCES / "deploy/server" / template).read_text()
    return re.sub(r"\{\{(\w+)\}\}", lambda found: str(values[found[1]]), text)


def _write(path: Path, text: str, mode: int, *, group: int) -> None:
    """By renaming, since a shell may be reading the script that this replaces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".gshare-")
    try:
        with os.fdopen(descriptor, "w") as file:
            os.fchown(descriptor, -1, group)
            os.fchmod(descriptor, mode)
            file.write(text)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _stand_in_certificate(site: Site) -> tuple[str, str]:
    """With it gShare can start, and answer the challenge for the real one. Returns the key and the certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string("CN=gShare stand-in")
    names = [x509.DNSName(name) for name in (site.host, str(site.session_domain).partition(":")[0])]
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), now, now + timedelta(days=_STAND_IN_DAYS)
    )
    certificate = builder.add_extension(x509.SubjectAlternativeName(names), critical=False).sign(key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private.decode(), certificate.public_bytes(Encoding.PEM).decode()
