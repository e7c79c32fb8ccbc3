"""Starter files from a repository that the test serves on loopback, through the real `git http-backend`."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.core.exceptions import ValidationError

from apps.audit.models import AuditEntry
from apps.sessions.session_templates import git, git_script
from apps.sessions.session_templates.models import StarterFiles
from tests.pages.reading import visit

pytestmark = pytest.mark.embedded

LOGIN = "lead:s3cret/token"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        path, _, query = self.path.partition("?")
        if path.startswith("/moved"):
            answer = f"HTTP/1.0 302 Found\r\nLocation: http://localhost:{self.server.server_port}/course/x\r\n\r\n"
            self.wfile.write(answer.encode())
        elif self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            self.send_error(401)
        else:
            cgi = {"GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path}
            cgi |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": os.environ["PATH"]}
            cgi |= {
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            }
            ended = subprocess.run(["git", "http-backend"], input=self.body(), env=cgi, capture_output=True)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + ended.stdout)

    def do_POST(self):
        self.do_GET()

    def body(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] and (chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]):
            body += chunk
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def forge(tmp_path):
    def push(files):
        for path, text in files.items():
            (work / path).parent.mkdir(parents=True, exist_ok=True)
            (work / path).write_text(text)
        for command in ("init -qb main", "add .", "-c user.name=Lead -c user.email=lead@example.org commit -qm More"):
            subprocess.run(["git", *command.split()], cwd=work, check=True)

    work = tmp_path / "course"
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.asked, server.push, server.host = tmp_path, [], push, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def take(course, url, **options):
    api = course.world.api(course.lead)
    assert api.put(f"{course.url}/files", {"git_url": url, **options}).status_code == 200
    course.catch_up()
    return api.get(f"{course.url}/files").json()


def test_a_push_reaches_the_class_when_somebody_opens_the_link_and_the_login_reaches_nobody(
    course, world, forge, settings
):
    settings.INTERNAL_GIT_HOSTS = [forge.host]
    forge.push({"handouts/lab.py": "one", "solutions/lab.py": "secret"})
    assert "private or missing" in take(course, f"http://{forge.host}/course")["problem"]
    files = take(course, f"http://lead:s3cret%2Ftoken@{forge.host}/course", folder="handouts")
    assert (files["problem"], files["git_url"]) == ("", f"http://{forge.host}/course")
    session = course.open()
    assert course.files_in(session) == {"lab.py": "one"}

    forge.push({"handouts/lab.py": "two"})
    world.advance(seconds=61)
    world.signed_in(course.student).get(course.link)
    course.catch_up()
    assert course.files_in(session) == {"lab.py": "two"}

    assert forge.host not in visit(world.signed_in(course.student), course.template.get_absolute_url())
    assert "s3cret" not in str([*AuditEntry.objects.values(), *StarterFiles.objects.values()])


def test_an_internal_server_is_not_reached_unless_an_admin_allows_it_nor_through_a_redirect(course, forge, settings):
    assert "is not on the internet" in take(course, f"https://localhost:{forge.server_port}/course")["problem"]
    settings.INTERNAL_GIT_HOSTS = [forge.host]
    assert "leads on to another server" in take(course, f"http://{forge.host}/moved")["problem"]
    assert [path.partition("?")[0] for path in forge.asked] == ["/moved/info/refs"]


def test_only_a_plain_https_url_is_taken():
    others = ["file:///srv/git", "/srv/git", "ext::sh -c x", "git@example.org:a.git", "ssh://example.org/a", "-u x"]
    others += ["http://example.org/a", "https://example.org/a?token=x", "https://example.org:99999/a", "https:///a"]
    for url in others:
        with pytest.raises(ValidationError):
            git.parse(url)
    assert git.parse(" https://me@uni.example:t@example.org/a.git/\n") == (
        "https://example.org/a.git",
        "me@uni.example:t",
    )


def test_which_addresses_may_be_reached():
    def reachable(*, is_trusted_host):
        order = git_script.Order("", "", "", "", "", "", is_trusted_host, ["198.51.100.0/24"], "")
        return [address for address in [*public, *internal, *metadata] if git_script.may_reach(address, order)]

    public = ["203.0.113.7", "2001:db8::7"]
    internal = ["10.0.0.1", "127.0.0.1", "::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "fe80::1%eth0", "198.51.100.1"]
    metadata = ["169.254.169.254", "::ffff:169.254.169.254"]
    assert reachable(is_trusted_host=False) == public
    assert reachable(is_trusted_host=True) == public + internal
