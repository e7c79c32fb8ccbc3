import json
import os
import random
import select
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from subprocess import DEVNULL, PIPE
from threading import Thread

import pytest
from websocket import ABNF

from gsharectl.errors import Exit
from gsharectl.ssh import known_hosts
from tests.gsharectl.far_end import HOST_KEY, TIMEOUT_SECONDS, FarEnd
from tests.support import needs
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded


@pytest.fixture
def far_end():
    with closing(FarEnd()) as end:
        yield end


@pytest.fixture
def spawn(ctl, site, world, alice, far_end):
    """Starts a program whose tunnel to the session `Thesis` leads to `far_end`."""
    session, processes = world.start(alice, name="Thesis"), []

    def start(*command, **options):
        site.canned[f"/sessions/{session.pk}/ssh"] = json.dumps({"url": far_end.url, "ticket": "once"}).encode()
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "cwd": CHECKOUT} | options
        processes.append(subprocess.Popen(command, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def tunnel(spawn):
    return lambda **options: spawn(sys.executable, "-m", "gsharectl", "tunnel", "thesis.gshare", **options)


def test_the_host_key_is_pinned_before_the_first_byte(tunnel, far_end):
    process = tunnel()
    far_end.greet()
    far_end.send(b"SSH-", is_last=False)
    far_end.send(b"2.0", ABNF.OPCODE_CONT)
    assert process.stdout.read(7) == b"SSH-2.0"
    assert known_hosts.path().read_text() == f"thesis.gshare {HOST_KEY}\n"
    assert far_end.first_message == (ABNF.OPCODE_TEXT, b"once")
    assert not {"Origin", "Authorization"} & set(far_end.headers)
    for message in (b"x", b"y" * 125, b"z" * 126):
        os.write(process.stdin.fileno(), message)
        assert far_end.receive() == (ABNF.OPCODE_BINARY, message)
    far_end.send(b"are you there", ABNF.OPCODE_PING)
    assert far_end.receive() == (ABNF.OPCODE_PONG, b"are you there")
    far_end.send(b"", ABNF.OPCODE_CLOSE)
    assert (process.wait(TIMEOUT_SECONDS), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize("is_secure", [False, True])
def test_a_name_under_localhost_is_dialled_on_loopback(tunnel, far_end, tmp_path, monkeypatch, is_secure):
    far_end.host = "ses-1.localhost"
    if is_secure:
        monkeypatch.setenv("SSL_CERT_FILE", str(far_end.use_tls(tmp_path)))
    process = tunnel()
    far_end.greet()
    far_end.send(b"SSH-2.0")
    assert (process.stdout.read(7), far_end.headers["Host"]) == (b"SSH-2.0", far_end.url.split("/")[2])


def test_both_directions_flow_over_tls_while_the_server_is_not_reading(tunnel, far_end, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(far_end.use_tls(tmp_path)))
    data = random.Random(0).randbytes(2**24)  # More than the sockets' buffers hold.
    (tmp_path / "up").write_bytes(data)
    with (tmp_path / "up").open("rb") as up, (tmp_path / "down").open("wb") as down:
        process = tunnel(stdin=up, stdout=down)
    far_end.greet()
    for start in range(0, len(data), 2**18):
        far_end.send(data[start : start + 2**18])
        far_end.send(b"", ABNF.OPCODE_PING)
    received = []
    while (frame := far_end.receive())[0] != ABNF.OPCODE_CLOSE:
        received.append(frame[1])
    far_end.send(b"", ABNF.OPCODE_CLOSE)
    assert process.wait(TIMEOUT_SECONDS) == 0
    assert max(map(len, received)) <= 256 * 1024
    assert (b"".join(received) == data, (tmp_path / "down").read_bytes() == data) == (True, True)


@pytest.mark.parametrize(
    ("greeting", "status", "said"),
    [
        ({"error": "This image has no SSH server."}, Exit.REFUSED, b"This image has no SSH server."),
        ({"host_key": f"{HOST_KEY}\n* {HOST_KEY}"}, Exit.UNREACHABLE, b"host key"),
    ],
)
def test_a_bad_greeting_pins_and_relays_nothing(tunnel, far_end, greeting, status, said):
    process = tunnel()
    far_end.greet(**greeting)
    out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, out, said in err, known_hosts.path().exists()) == (status, b"", True, False)


def test_the_ticket_does_not_follow_a_redirect(tunnel, far_end):
    process = tunnel()
    far_end.accept()
    far_end.connection.sendall(f"HTTP/1.1 302 Found\r\nLocation: {far_end.url}\r\n\r\n".encode())
    assert process.wait(TIMEOUT_SECONDS) == Exit.UNREACHABLE
    assert (far_end.incoming.read(), select.select([far_end.listener], [], [], 0)[0]) == (b"", [])


def test_a_dropped_connection_ends_it_with_a_reason(tunnel, far_end):
    process = tunnel()
    far_end.greet()
    far_end.close()
    assert process.wait(TIMEOUT_SECONDS) == Exit.UNREACHABLE
    said = process.stderr.read()
    assert (said.count(b"was lost"), b"may have stopped" in said) == (1, True)


def test_parallel_connections_keep_each_others_keys_and_drop_their_own_old_one():
    known_hosts.pin("s0.gshare", HOST_KEY[:-1] + "B")
    hosts = [f"s{number}.gshare" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(known_hosts.pin, hosts, [HOST_KEY] * 8))
    assert sorted(known_hosts.path().read_text().splitlines()) == [f"{host} {HOST_KEY}" for host in hosts]


@pytest.mark.parametrize("through", ["ssh-config", "gsharectl ssh"])
def test_openssh_accepts_a_new_host_key_without_asking(ctl, spawn, far_end, home, monkeypatch, through):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "o'brien; a folder"))
    known_hosts.pin("thesis.gshare", HOST_KEY)
    options = ["-oBatchMode=yes", "-oPubkeyAuthentication=no", "-oGlobalKnownHostsFile=/dev/null"]
    if through == "ssh-config":
        ctl("ssh-config")
        monkeypatch.delenv("XDG_CONFIG_HOME")  # As in an editor that no shell started.
        ssh = spawn(needs.program("ssh"), "-F", home / ".ssh/config", *options, "Thesis.gshare", cwd=home)
    else:
        ssh = spawn(sys.executable, "-m", "gsharectl", "ssh", "Thesis", "--", "-F", os.devnull, *options)
    serve_ssh(far_end)
    # Only a client that has accepted the host gets as far as to be refused.
    assert ssh.wait(TIMEOUT_SECONDS) == 255
    assert ssh.stderr.read().decode().strip().endswith(".gshare: Permission denied (publickey).")


def serve_ssh(far_end):
    """One connection to OpenSSH's server, which lets nobody in."""
    user = 65534 if os.getuid() == 0 else None  # As root it would need a folder in /run.
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, user or -1, -1)
        key = Path(folder, "host_key")
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], user=user, check=True)
        far_end.greet(host_key=" ".join(key.with_suffix(".pub").read_text().split()[:2]))
        command = [needs.program("sshd", "/usr/sbin/sshd"), "-ie", "-f", os.devnull, "-h", key]
        command += ["-oAuthenticationMethods=publickey", "-oAuthorizedKeysFile=none"]
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, user=user, bufsize=0) as sshd:
            sender = Thread(target=lambda: [far_end.send(data) for data in iter(lambda: sshd.stdout.read(2**16), b"")])
            sender.start()
            try:
                while (frame := far_end.receive())[0] != ABNF.OPCODE_CLOSE:
                    sshd.stdin.write(frame[1])
            except ConnectionResetError:
                pass  # ssh ends its ProxyCommand with a signal.
            finally:
                sshd.stdin.close()
                sender.join()
        far_end.close()
