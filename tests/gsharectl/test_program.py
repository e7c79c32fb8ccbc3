import os
import subprocess
import sys

import pytest

from apps.sessions.models import Session
from gsharectl import credentials, output
from gsharectl.errors import Exit
from tests.gsharectl.site import LOST_ANSWER
from tests.support.ports import free_port
from tests.support.server import CHECKOUT

pytestmark = pytest.mark.embedded


def test_it_runs_on_the_standard_library_alone(ctl):
    # -S leaves out site-packages, and Django with it.
    done = subprocess.run([sys.executable, "-S", "-m", "gsharectl", "balance"], cwd=CHECKOUT, capture_output=True)
    assert done.stdout.split() == [b"AVAILABLE", b"HELD", b"BALANCE", b"100.00", b"0.00", b"100.00"], done.stderr


def test_a_reader_that_leaves_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-S", "-m", "gsharectl", "ssh-config", "--print"]
    done = subprocess.run(command, cwd=CHECKOUT, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (Exit.BROKEN_PIPE, b"")


@pytest.mark.parametrize(
    "line",
    [
        "strat",
        "start x --gpu 1.5",
        "start x --gpu 1/0",
        "start x --gpu=-1",
        "start x --timeout 0",
        "run",
        "run python train.py",
        "run --in x --rm -- true",
        "open x --path /a",
        "secrets set A=b",
        "login ftp://127.0.0.1",
        "login http://me:secret@127.0.0.1",
        "list -- more",
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(anonymous, line):
    result = anonymous(f"--json {line}")
    assert (result.status, result.out, result.error["code"]) == (Exit.USAGE, "", "usage")


def test_signing_in_keeps_the_token_from_other_users_until_signing_out(anonymous, site, token, home):
    assert "alice@example.org" in anonymous(f"login {site.url}/", stdin=f"{token}\n").out
    assert (home / ".config/gsharectl/login.json").stat().st_mode & 0o777 == 0o600
    assert anonymous("--json balance").json == anonymous("balance --json").json
    anonymous("logout")
    assert anonymous("balance").status == Exit.NOT_SIGNED_IN


@pytest.mark.parametrize(("line", "status"), [("logout", Exit.NOT_SIGNED_IN), ("logout --keep-token", 0)])
def test_signing_out_ends_the_token_unless_it_is_to_be_kept(anonymous, site, token, line, status):
    anonymous(f"login {site.url}", stdin=token)
    assert anonymous(line).status == anonymous(line).status == 0
    assert anonymous(f"login {site.url}", stdin=token).status == status


def test_signing_out_leaves_the_token_of_the_environment_alone(anonymous, site, token, monkeypatch):
    credentials.save(site.url, "gsh_expired")
    monkeypatch.setenv("GSHARE_URL", site.url)
    monkeypatch.setenv("GSHARE_TOKEN", token)
    assert anonymous("logout").status == anonymous("balance").status == 0


def test_signing_out_of_a_server_that_is_away_forgets_the_token_and_says_that_it_lives(anonymous):
    credentials.save(f"http://127.0.0.1:{free_port()}", "gsh_any")
    result = anonymous("logout")
    assert (result.status, "not revoked" in result.err, credentials.path().exists()) == (Exit.UNREACHABLE, True, False)


@pytest.mark.parametrize("wrong", ["gsh_wrong", "", "two\nlines"])
def test_a_wrong_token_is_not_stored(anonymous, site, home, wrong):
    assert anonymous(f"login {site.url}", stdin=wrong).status == Exit.NOT_SIGNED_IN
    assert not list(home.iterdir())


def test_the_stored_token_goes_to_no_other_address(anonymous, site, token, monkeypatch):
    anonymous(f"login {site.url}", stdin=token)
    site.requests.clear()
    monkeypatch.setenv("GSHARE_URL", f"{site.url}/another")
    assert (anonymous("list").status, site.requests) == (Exit.NOT_SIGNED_IN, [])


def test_a_redirect_is_not_followed(ctl, site):
    site.fail("GET", 302)
    assert ctl("balance --json").error["code"] == "redirected"
    assert len(site.requests) == 1


def test_a_request_whose_answer_was_lost_is_carried_out_once(ctl, site):
    site.fail("POST", 502, LOST_ANSWER, 504, LOST_ANSWER)
    assert ctl("start thesis --json").json["id"] == Session.objects.get().pk


def test_giving_up_on_a_change_says_that_it_may_have_happened(ctl, site):
    site.fail("POST", *[503] * 100)
    result = ctl("start thesis")
    assert result.status == Exit.UNREACHABLE
    assert "may have been carried out" in result.err


def test_a_list_is_read_to_its_last_page(ctl, world, alice, monkeypatch):
    monkeypatch.setattr("gsharectl.api.PAGE_SIZE", 1)
    ids = {world.create(alice).pk for _ in range(2)}
    assert {row["id"] for row in ctl("list --json").json} == ids


def test_a_name_cannot_drive_the_terminal(ctl, world, alice):
    world.create(alice)
    Session.objects.update(name="a\x1b]0;title\x07\nb\x9b\u202e")
    assert ctl("list").out.splitlines()[1].startswith("a]0;title b ")


def test_a_log_keeps_only_its_colours_on_a_terminal(ctl, site, world, alice, monkeypatch):
    session = world.start(alice)
    site.canned[f"/sessions/{session.pk}/logs"] = rb'{"text": "\u001b[31mred\u001b[2J\u001b]52;x\u0007\r\n"}'
    assert ctl("logs work").out == "\x1b[31mred\x1b[2J\x1b]52;x\x07\r\n"
    monkeypatch.setattr(output.sys.stdout, "isatty", lambda: True)
    assert ctl("logs work").out == "\x1b[31mred]52;x\r\n"
