"""No systemd runs here. Its own checker reads the units, and their command runs with the rights that they give it."""

import os
import pwd
import re
import shlex
import stat
import subprocess
import sys

import pytest

from gshare_site.server_setup.command import main
from tests.runtimes.kubernetes.credentials import self_signed
from tests.support import needs
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded

ACCOUNT = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("daemon")
URL = "https://gpu.example.org"
UNITS = "etc/systemd/system"


@pytest.fixture
def root(tmp_path_factory):
    umask = os.umask(0o077)
    yield tmp_path_factory.mktemp("server")
    os.umask(umask)


@pytest.fixture
def set_up(root):
    return lambda *flags: main(["--root", str(root), "--user", ACCOUNT.pw_name, *flags])


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_systemd_finds_no_fault_in_the_units(root, set_up):
    set_up("--url", URL)
    names = ["gshare.service", "gshare-snapshot.service", "gshare-snapshot.timer", f"user@{ACCOUNT.pw_uid}.service"]
    command = [needs.program("systemd-analyze"), "verify", "--man=no", *names]

    checked = subprocess.run(command, env={"SYSTEMD_UNIT_PATH": f"{root / UNITS}:"}, capture_output=True, text=True)

    assert checked.returncode == 0, checked.stderr
    assert "gshare" not in checked.stderr  # An unknown option is only a warning.


def test_secrets_are_closed_to_other_accounts_whatever_the_umask(root, set_up):
    set_up("--url", URL)

    modes = {"etc/gshare/gshare.env": 0o640, "etc/gshare/tls/privkey.pem": 0o640, "etc/gshare/tls": 0o755}
    modes |= {"var/lib/gshare": 0o700, "var/backups/gshare": 0o700, "var/www/gshare": 0o755}
    assert {name: mode(root / name) for name in modes} == modes
    assert (root / "etc/gshare/tls/privkey.pem").stat().st_gid == ACCOUNT.pw_gid
    assert (root / "var/lib/gshare").stat().st_uid == ACCOUNT.pw_uid


def test_another_release_takes_over_and_keeps_the_admins_settings_and_certificate(root, set_up, monkeypatch):
    set_up("--url", URL, "--session-domain", "sessions.example.org:20000-20999")
    settings, lineage = root / "etc/gshare/gshare.env", root / "lineage"
    settings.write_text(
        edited := settings.read_text().replace(URL, f"{URL}:8443") + "GSHARE_EMAIL_FROM='A <a@b.org>'\n"
    )
    lineage.mkdir()
    (lineage / "fullchain.pem").write_text((real := self_signed("gpu.example.org")).certificate)
    (lineage / "privkey.pem").write_text(real.key)
    subprocess.run([root / "etc/gshare/take-certificate"], env=os.environ | {"RENEWED_LINEAGE": lineage}, check=True)
    monkeypatch.setattr(sys, "executable", "/opt/gshare/2/bin/python")

    main(["--root", str(root)])

    assert "exec /opt/gshare/2/bin/python " in (root / "usr/local/bin/gshare").read_text()
    assert " --port 8443\n" in (root / UNITS / "gshare.service").read_text()
    assert f"User={ACCOUNT.pw_name}\n" in (root / UNITS / "gshare.service").read_text()
    key = root / "etc/gshare/tls/privkey.pem"
    assert (settings.read_text(), key.read_text(), mode(key)) == (edited, real.key, 0o640)
    with pytest.raises(SystemExit, match="Change GSHARE_PUBLIC_URL in"):
        set_up("--url", "https://other.example.org")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("", "Give --url"),
        ("--url http://gpu.example.org", "with https"),
        ("--url https://192.0.2.1", "a hostname"),
        (f"--url {URL}:99999", "Give --url"),
        (f"--url {URL} --session-domain gpu.example.org:20000-20999", "origins of their own"),
        (f"--url {URL} --session-domain sessions.example.org", "origins of their own"),
        (f"--url {URL} --session-domain sessions.example.org:400-500", "must leave it out"),
        (f"--url {URL}:8443 --session-domain *.example.org", "the console's port, 8443"),
        (f"--url {URL} --session-domain Sessions", "takes a domain"),
        (f"--url {URL} --admin-email me", "an email address"),
        (f"--url {URL} --data-dir '/my data'", "a whole path"),
        (f"--url {URL} --data-dir {{root}}/a --snapshot-dir {{root}}/a/b", "apart from each other"),
        (f"--url {URL} --user root", "must not run as root"),
        (f"--url {URL} --user no-such-account", "useradd"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(root, set_up, flags, complaint):
    with pytest.raises(SystemExit, match=re.escape(complaint)):
        set_up(*shlex.split(flags.format(root=root)))

    assert list(root.iterdir()) == []


def test_an_admins_own_unit_is_not_replaced(root, set_up):
    (root / UNITS).mkdir(parents=True)
    (root / UNITS / "gshare.service").write_text("[Service]\n")

    with pytest.raises(SystemExit, match="did not write it"):
        set_up("--url", URL)

    assert (root / UNITS / "gshare.service").read_text() == "[Service]\n"


# In a network of its own, as an ordinary account with the unit's one capability.
SERVE = """
set -e
ip link set lo up
"$1" manage.py set_up_server --root "$2" --user "$3" --url https://localhost >/dev/null
echo GSHARE_LOCAL_RUNTIME=off >>"$2/etc/gshare/gshare.env"
mkdir -p "$2/var/www/gshare/.well-known/acme-challenge"
echo proof >"$2/var/www/gshare/.well-known/acme-challenge/token"
only=-all,+net_bind_service
setpriv --inh-caps=$only --ambient-caps=$only $(sed -n 's/^ExecStart=//p' "$2/etc/systemd/system/gshare.service") >&2 &
trap 'kill $!' EXIT
curl -sSf -o /dev/null --max-time 200 --retry 200 --retry-delay 1 --retry-connrefused \
  --cacert "$2/etc/gshare/tls/fullchain.pem" https://localhost/readyz
curl -s http://localhost/.well-known/acme-challenge/token
for path in 'jobs/?page=2' /example.org .well-known/acme-challenge/../../../../../etc/gshare/gshare.env; do
  curl -s --path-as-is -w '%{http_code} %{redirect_url}\\n' "http://localhost/$path"
done
curl -s -d '' http://localhost/api/v1/sessions
cat /proc/$!/task/*/status | grep -E '^Cap(Inh|Prm|Eff|Amb)' | cut -f2 | sort -u
"""


def test_the_units_command_serves_ports_443_and_80_and_then_has_no_capability_to_pass_on(root):
    for program in ("curl", "ip", "setpriv"):
        needs.program(program)
    user = [f"--map-user={ACCOUNT.pw_uid}", f"--map-group={ACCOUNT.pw_gid}"]
    apart = [needs.program("unshare"), "--net", "--keep-caps", *user]
    if subprocess.run([*apart, "ip", "link", "set", "lo", "up"]).returncode:
        needs.missing("this machine allows no user namespaces")
    command = [*apart, "sh", "-c", SERVE, "sh", sys.executable, root, ACCOUNT.pw_name]
    env = {"PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"}  # Its threads come first, and start no program.

    ran = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True)

    assert ran.stdout.splitlines() == [
        "proof",
        "302 https://localhost/jobs/?page=2",
        "302 https://localhost//example.org",
        "302 https://localhost/etc/gshare/gshare.env",
        "Use https://localhost.",
        "0000000000000000",
    ], ran.stderr
