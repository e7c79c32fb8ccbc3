import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from apps.catalog.models import AllowedRegistry
from apps.core.text import decode
from apps.personal import public_keys
from gsharectl.errors import Exit
from tests.gsharectl.site import LOST_ANSWER
from tests.support import needs

pytestmark = pytest.mark.embedded


@pytest.fixture
def dot_ssh(home):
    (folder := home / ".ssh").mkdir()
    key, encoding = Ed25519PrivateKey.generate(), serialization.Encoding
    public = key.public_key().public_bytes(encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    private = key.private_bytes(encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption())
    (folder / "id_ed25519.pub").write_bytes(public + b" alice@laptop\n")
    (folder / "id_ed25519").write_bytes(private)
    return folder


def resolved(config, host):
    """What ssh would do. It connects to nothing."""
    done = subprocess.run([needs.program("ssh"), "-G", "-F", config, host], capture_output=True, text=True)
    return dict(line.partition(" ")[::2] for line in done.stdout.splitlines())


def test_the_default_key_is_added_listed_and_removed(ctl, site, dot_ssh):
    key = ctl("keys add --name laptop --json").json
    assert key["fingerprint"] in ctl("keys").out
    site.fail("DELETE", LOST_ANSWER)
    assert ctl("keys remove laptop").status == 0
    assert ctl("keys --json list").json == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "layout",
    [
        "# My key\r\nssh-ed25519 {} Zoé\r\n",
        '---- BEGIN SSH2 PUBLIC KEY ----\r\nComment: "Zoé"\r\n{}\r\n---- END SSH2 PUBLIC KEY ----\r\n',
    ],
    ids=["OpenSSH", "PuTTY"],
)
def test_a_key_file_gives_what_it_gives_on_the_page(ctl, dot_ssh, layout, encoding):
    file = dot_ssh / "id_ed25519.pub"
    file.write_bytes(data := layout.format(file.read_text().split()[1]).encode(encoding))
    on_the_page = public_keys.parse(decode(data))
    for line in "keys add --json", "keys add - --json":
        key = ctl(line, stdin=data).json
        assert (key["name"], key["fingerprint"]) == (on_the_page.comment, on_the_page.fingerprint)
        ctl(f"keys remove {key['id']}")


def test_a_private_key_never_leaves_the_computer(ctl, site, dot_ssh):
    assert (ctl(f"keys add {dot_ssh}/id_ed25519").status, site.requests) == (Exit.USAGE, [])
    public, private = (dot_ssh / "id_ed25519.pub").read_text(), (dot_ssh / "id_ed25519").read_text()
    for data in private.encode("utf-16"), public + private:
        assert (ctl("keys add -", stdin=data).status, site.requests) == (Exit.USAGE, [])


def test_a_secret_is_utf_8_and_is_never_guessed(ctl, site):
    for encoding in "cp1252", "utf-16":
        assert (ctl("secrets set WORD", stdin="café".encode(encoding)).status, site.requests) == (Exit.USAGE, [])
    ctl("secrets set WORD", stdin="café\r\n".encode("utf-8-sig"))
    assert json.loads(site.requests[-1][2])["value"] == "café"


def test_a_secret_comes_from_stdin_and_is_never_shown(ctl, site):
    result = ctl("secrets set HF_TOKEN --json", stdin=" first line\nsecond line\n")
    assert json.loads(site.requests[-1][2])["value"] == " first line\nsecond line"
    assert (result.json["hide_in_logs"], "second line" in result.out) == (True, False)
    assert ctl("secrets set HF_TOKEN", stdin="\n").status == Exit.USAGE
    ctl("secrets set HF_TOKEN --show-in-logs", stdin="public")
    assert ctl("secrets list").out.splitlines()[1].split()[:2] == ["HF_TOKEN", "shown"]
    ctl("secrets remove HF_TOKEN")
    assert ctl("secrets --json").json == []


def test_an_image_of_ones_own_is_added_and_removed_but_not_a_shared_one(ctl, world):
    world.limit(max_own_images=1)
    AllowedRegistry.objects.create(prefix="example.org")
    image = ctl("images add torch example.org/torch:2 --username alice --json", stdin="password").json
    assert image["has_credentials"]
    assert ["torch", "yours"] in [line.split()[:2] for line in ctl("images").out.splitlines()]
    assert ctl("images remove JupyterLab").status == Exit.NOT_FOUND
    assert ctl("images remove torch").status == 0


def test_ssh_config_adds_one_line_to_a_linked_file_and_loses_nothing(ctl, dot_ssh, home):
    before = b"# caf\xe9\r\nCompression yes\nHost *\n  User me"
    (real := home / "dotfile").write_bytes(before)
    real.chmod(0o644)
    (config := dot_ssh / "config").symlink_to(real)
    assert (ctl("ssh-config").status, ctl("ssh-config").status) == (0, 0)
    assert (config.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o644)
    assert real.read_bytes().split(b"\n", 1)[1] == before
    ours, other = resolved(config, "thesis.gshare"), resolved(config, "localhost")
    assert (ours["user"], ours["stricthostkeychecking"], ours["compression"]) == ("jovyan", "true", "yes")
    assert (other["user"], other["compression"], "proxycommand" in other) == ("me", "yes", False)
    assert "proxycommand" not in resolved(config, "it's.gshare")


def test_ssh_config_uploads_a_key_only_with_consent_and_only_once(ctl, dot_ssh):
    assert not ctl("ssh-config --json").json["has_key"]
    assert [ctl("ssh-config --yes --json").json["has_key"] for _ in range(2)] == [True, True]
    assert len(ctl("keys --json").json) == 1


def test_printing_the_config_changes_nothing_and_escapes_paths(anonymous, home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{home}/100%h")
    assert anonymous("ssh-config --print").out.count("100%%h") == 2
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{home}/two\nlines")
    assert anonymous("ssh-config --print").status == Exit.THIS_COMPUTER
    assert not list(home.iterdir())


@pytest.mark.parametrize("host", ["*.gshare", "a,b.gshare", "a b.gshare", "localhost"])
def test_a_host_that_known_hosts_would_misread_is_refused(anonymous, host):
    assert anonymous(f"tunnel '{host}'").status == Exit.USAGE
