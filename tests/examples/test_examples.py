"""Every example in the manual runs on a fresh demo, or else its commands at least parse."""

import pytest
from django.core.management import CommandError, get_commands, load_command_class

from gshare_site.cli import PROGRAMS
from gsharectl import Client, Failure
from gsharectl.parser import parse
from tests.examples import pages
from tests.examples.reader import Reader
from tests.support.server import ADMIN, Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.embedded

EXAMPLES = pages.examples()
GROUP, LEAD = "Language lab", "lead@example.org"
# Pages whose examples start many sessions, or the server's own command many times. `make check-examples` runs them.
SLOW = (
    "use/copying",
    "use/files",
    "use/jobs",
    "use/parking",
    "use/projects",
    "use/sessions",
    "use/spot",
    "use/ssh-and-ports",
    "operate/backups",
    "operate/device-health",
    "reference/commands",
)


@pytest.fixture(scope="module")
def demo(tmp_path_factory, migrated):
    with Server(tmp_path_factory.mktemp("demo"), template=migrated) as server:
        del server.env["GSHARE_LOCAL_RUNTIME"]
        server.admin = server.start(demo=True).api()
        server.group_id = next(row["id"] for row in server.admin.results("/groups") if row["name"] == GROUP)
        server.tokens = {ADMIN: server.admin.headers["Authorization"].removeprefix("Bearer ")}
        yield server


def token_for(page, demo):
    """Operators' pages are read as the admin, and leads' as the lead. Each other page has a new member of their own."""
    if page.startswith("operate/"):
        email = ADMIN
    elif page.startswith("lead/"):
        email = LEAD
    else:
        email = f"{page.removesuffix('.md').replace('/', '-')}@example.org"
        user = demo.admin.post("/users", {"email": email})
        demo.admin.post("/memberships", {"user": user["id"], "group": demo.group_id})
        [wallet] = demo.admin.results(f"/wallets?owner={user['id']}")
        demo.admin.post(f"/wallets/{wallet['id']}/grant", {"amount": "100"})
    if email not in demo.tokens:
        demo.tokens[email] = demo.manage("create_token", email).strip()
    return demo.tokens[email]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.soak] if page.startswith(SLOW) else [])
        # Operators' last, since they set limits on the group.
        for page, examples in sorted(EXAMPLES.items(), key=lambda item: item[0].startswith("operate/"))
        if any(example.runs for example in examples)
    ],
)
def test_a_page_can_be_followed_from_top_to_bottom(page, demo, tmp_path):
    token = token_for(page, demo)
    reader = Reader(tmp_path, demo, token, is_operator=not page.startswith("use/"))
    client = Client(demo.url, token)
    try:
        reader.follow(pages.script_of(EXAMPLES[page]), group_id=demo.group_id)
        swept = [job for sweep in client.sweeps.list() for job in client.sweeps.jobs(sweep)]
        jobs = [client.jobs.wait(job, timeout=300) for job in client.jobs.list() + swept]
        failed = [job for job in jobs if job["state"] not in ("succeeded", "cancelled")]
        assert [(job["name"], job["reason"], "".join(client.jobs.logs(job))) for job in failed] == []
    finally:
        for session in client.sessions.list():  # The next page needs the cards.
            client.sessions.terminate(session)
        wait_for(lambda: not client.sessions.list())


@pytest.mark.quick
def test_every_command_in_an_example_is_one_that_its_program_takes():
    problems, seen = [], 0
    for example in (example for page in EXAMPLES.values() for example in page if example.language == "sh"):
        for program, check in (("gsharectl", check_client), ("gshare", check_server)):
            for words in example.commands(program):
                seen += 1
                try:
                    check(words)
                except (Failure, CommandError) as error:
                    if not any("$" in word and word in str(error) for word in words):  # Only a shell knows its value.
                        problems.append(f"{example}: {program} {' '.join(words)}: {error}")
    assert (problems, seen > 100) == ([], True)


def check_client(words):
    split = words.index("--") if "--" in words else len(words)
    parse(words[:split], words[split + 1 :])


def check_server(words):
    name, *arguments = words
    if name in PROGRAMS:
        return
    if name not in get_commands():
        raise CommandError("There is no such command.")
    load_command_class(get_commands()[name], name).create_parser("gshare", name).parse_args(arguments)
