import base64
import textwrap

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile

from apps.audit.models import AuditEntry
from apps.personal.public_keys import parse
from apps.personal.services import ssh_keys
from tests.personal.keys import ed25519, openssh, private_ed25519

pytestmark = pytest.mark.quick

KEY = ed25519(1)
FINGERPRINT = "SHA256:fe85JkIjo8VPe+XqXJGH5Mau1EMFdK1OdKvJUFicyA8"  # From ssh-keygen -l.
ECDSA = openssh(ec.derive_private_key(7, ec.SECP256R1()).public_key())
PRIVATE = private_ed25519(1).private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
PUTTY = "\r\n".join(
    [
        "---- BEGIN SSH2 PUBLIC KEY ----",
        'Comment: "work \\\r\nlaptop"',
        *textwrap.wrap(KEY.split()[1], 64),
        "---- END SSH2 PUBLIC KEY ----",
    ]
)


def rsa_of(bits):
    return openssh(rsa.RSAPublicNumbers(65537, 2 ** (bits - 1) + 1).public_key())


def as_security_key(line):
    plain_type, encoded = line.split()
    key_type = f"sk-{plain_type}@openssh.com".encode()
    numbers = base64.b64decode(encoded)[4 + len(plain_type) :]
    blob = len(key_type).to_bytes(4, "big") + key_type + numbers + b"\0\0\0\4ssh:"
    return f"{key_type.decode()} {base64.b64encode(blob).decode()}"


@pytest.mark.parametrize("line", [KEY, ECDSA, rsa_of(2048), as_security_key(KEY), as_security_key(ECDSA)], ids=len)
def test_each_kind_of_key_is_kept_without_its_comment(line):
    assert parse(f"# mine\n  {line}\tme@home\n\n").line == line


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f'command="true" {KEY}', "options"),
        (f"{KEY}\n{ECDSA}", "several"),
        (f"{KEY} {ECDSA}", "several"),
        (f"{PUTTY}\n{KEY}", "several"),
        ("ssh-dss AAAAB3NzaC1kc3M=", "DSA"),
        ("ssh-ed25519-cert-v01@openssh.com AAAA", "certificate"),
        (rsa_of(2047), "has 2047"),
        (KEY[:-4], "damaged"),
        (KEY.replace("ssh-ed25519", "ssh-rsa"), "damaged"),
        (PUTTY[:-5], "damaged"),
        ("PuTTY-User-Key-File-3: ssh-ed25519", "private key"),
        (PRIVATE.splitlines()[1], "private key"),
        (FINGERPRINT, "not an SSH public key"),
    ],
    ids=lambda value: value[:12],
)
def test_anything_else_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValidationError, match=reason):
        parse(text)


def test_a_key_is_added_announced_and_deleted(world, alice):
    api = world.api(alice)
    key = api.post("/api/v1/ssh-keys", {"public_key": f"{KEY} me@home"}).json()
    assert (key["name"], key["fingerprint"]) == ("me@home", FINGERPRINT)
    assert ssh_keys.authorized_keys(alice.pk) == [KEY]
    assert FINGERPRINT in alice.notifications.get(topic="people").body
    assert "already added" in api.post("/api/v1/ssh-keys", {"public_key": PUTTY}).json()["error"]["message"]
    assert world.api(world.admin).get("/api/v1/ssh-keys").json()["results"] == []

    api.delete(f"/api/v1/ssh-keys/{key['id']}")
    assert ssh_keys.authorized_keys(alice.pk) == []
    assert AuditEntry.objects.filter(target_id=key["id"]).count() == 2


def test_the_number_of_keys_is_limited(world, alice):
    for seed in range(20):
        ssh_keys.add_key(alice, public_key=ed25519(seed))
    assert world.api(alice).post("/api/v1/ssh-keys", {"public_key": ECDSA}).json()["error"]["code"] == "limit_reached"


def test_a_file_is_read_as_windows_saves_it(world, alice):
    browser, line = world.signed_in(alice), f"{KEY} work laptop\r\n"
    for data in [line.encode("utf-8-sig"), line.encode("utf-16"), PUTTY.encode()]:
        browser.post("/ssh-keys/", {"file": SimpleUploadedFile("id.pub", data)})
        assert list(alice.ssh_keys.values_list("name", "public_key")) == [("work laptop", KEY)]
        alice.ssh_keys.all().delete()


def test_a_private_key_is_neither_stored_nor_shown_again(world, alice):
    browser = world.signed_in(alice)
    for response in [
        world.api(alice).post("/api/v1/ssh-keys", {"public_key": PRIVATE}),
        browser.post("/ssh-keys/", {"public_key": PRIVATE}),
        browser.post("/ssh-keys/", {"file": SimpleUploadedFile("id", PRIVATE.encode("utf-16"))}),
        browser.post("/ssh-keys/", {"public_key": KEY, "name": PRIVATE.replace("\n", "")}),
    ]:
        assert "This is a private key" in response.text
        assert PRIVATE.splitlines()[1] not in response.text
    assert not alice.ssh_keys.exists()
