"""The command line and plain HTTP, through a real gateway and control plane to the real file server."""

import json
import shlex
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from apps.accounts.models import ApiToken
from apps.accounts.services import issue_token
from apps.audit.models import AuditEntry
from apps.fleet.models import Cluster
from apps.runtimes.files import routes_script
from apps.sessions.services.access import Visitor
from apps.sessions.workspaces.services import file_tickets
from apps.storage.models import PosixIdentity
from gsharectl.cli import main
from gsharectl.errors import Exit
from tests.files.trees import make_awkward, snapshot
from tests.gsharectl.site import serving
from tests.sessions.projects.scene import Scene as Jobs
from tests.storage.scene import Scene
from tests.support.visiting import Browser
from tests.support.world import fresh
from tests.workers.gateway.scene import running_scene
from workers.gateway import files, visits

pytestmark = pytest.mark.embedded


@pytest.fixture
def way_in(world, tmp_path, monkeypatch):
    """The control plane shares the test's transaction, so the gateway asks only while a request waits."""
    monkeypatch.setattr(visits, "CHECK_SECONDS", 3600)
    monkeypatch.setattr(files, "CHECK_SECONDS", 0.2)
    world.lab.file_servers.listens = True
    with serving() as site, running_scene(world, site, tmp_path) as scene:
        yield scene


@pytest.fixture
def course(world):
    return Scene(world)


@pytest.fixture
def thesis(world, way_in, course):
    return world.ask("pause", world.start(course.student, name="thesis"))


@pytest.fixture
def disk(world, thesis):
    return world.lab.file_servers.folder(thesis)


@pytest.fixture
def ctl(way_in, course, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GSHARE_URL", way_in.site.url)
    monkeypatch.setenv("GSHARE_TOKEN", issue_token(course.student, name="laptop", actor=course.student)[1])
    (tmp_path / "laptop").mkdir()
    monkeypatch.chdir(tmp_path / "laptop")

    def run(line, status=0):
        found, printed = main(shlex.split(line)), capsys.readouterr()
        assert found == status, printed.err
        return printed.out + printed.err

    return run


def ticket_to(world, row, user):
    return world.api(user).post(f"/api/v1/{type(row).__name__.lower()}s/{row.pk}/files").json()


def ask(grant, method="GET", path="?do=list", **options):
    headers = {"Authorization": f"Bearer {grant['ticket']}"}
    return Browser().request(method, grant["url"] + path, headers=headers, **options)


def paths(top):
    return sorted(str(path.relative_to(top)) for path in Path(top).rglob("*") if path.is_file())


def test_folder_goes_up_and_comes_down_whole_and_repeating_a_command_doubles_nothing(ctl, disk):
    here = make_awkward(Path("data"))

    assert ctl("cp -r data thesis:") == "Copied 20 files (1.2 MiB).\n"
    assert "17 had not changed" in ctl("cp -r data/ thesis:~/data")
    for _ in range(2):
        ctl("cp -r thesis:data back")

    assert snapshot(disk / "data") == snapshot(here) == snapshot(Path("back/data"))
    assert [path.name for path in (*disk.iterdir(), *Path("back").iterdir())] == ["data", "data"]
    listed = ctl("ls thesis:data").splitlines()
    assert {"line\\nbreak", "\\x1b[31m", "caf\\xe9", "-rf", "empty/"} <= set(listed)
    assert ctl("ls -l thesis:data/run.sh").split()[:3] == ["-rwxr-xr-x", "5", "B"]
    assert "deep/er/data" in [entry["path"] for entry in json.loads(ctl("ls -R --json thesis:data"))]


def test_where_a_copy_goes(ctl, disk, course, world):
    volume = course.personal(course.student, "My data")
    for name in ("a", "-b", "src/c"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)
    (disk / "runs").mkdir()
    (disk / "latest").symlink_to("runs")
    assert ctl("ls my-data") == ""

    for line in ("a thesis:renamed", "a thesis:latest", "-- a -b thesis:new", "-r src/. thesis:flat", "a thesis:x/y/"):
        ctl(f"cp {line}")
    ctl("cp -r thesis:new 'My data:'")
    ctl(f"cp {volume.pk}:new/-b got")
    ctl("cp -r my-data: all")
    (disk / "flat").chmod(0o700)
    ctl("cp -r thesis:flat flat")
    assert (paths("flat"), Path("flat").stat().st_mode & 0o777) == (["c"], 0o700)

    assert paths(disk) == ["flat/c", "new/-b", "new/a", "renamed", "runs/a", "x/y/a"]
    assert (Path("got").read_text(), paths("all")) == ("-b", ["new/-b", "new/a"])
    assert "Directory not empty" in ctl("rm thesis:new", Exit.REFUSED)
    ctl("rm -r thesis:new thesis:latest")
    assert ctl("ls thesis") == "flat/\nrenamed\nruns/\nx/\n"


def test_mistakes_are_named_and_a_download_does_not_follow_a_link_that_an_earlier_one_left(ctl, disk, tmp_path):
    (disk / "results").mkdir()
    (disk / "results/new").touch()
    Path("results").symlink_to(tmp_path)

    assert "results is a link, and not a folder" in ctl("cp -r thesis:results .", Exit.REFUSED)
    assert not (tmp_path / "new").exists()
    assert "Add -r" in ctl("cp thesis:results x", Exit.USAGE)
    assert "NAME:PATH" in ctl("cp a b", Exit.USAGE)
    assert "not a path inside" in ctl("ls thesis:a/../../other", Exit.USAGE)
    assert "nothing: No such file" in ctl("cp thesis:nothing .", Exit.NOT_FOUND)
    assert "nothing: No such file" in ctl("cp nothing thesis:", Exit.THIS_COMPUTER)
    assert "Choose from: 'thesis'" in ctl("ls theses", Exit.NOT_FOUND)
    assert "Name what to delete" in ctl("rm -r thesis:", Exit.USAGE)


def test_copy_that_would_overwrite_or_contain_itself_is_refused(ctl, disk, thesis):
    for run in ("one", "one2"):
        (disk / run).mkdir()
        (disk / run / "model").write_text(run)

    assert "2 sources are called model" in ctl("cp thesis:one/model thesis:~/one2/model .", Exit.USAGE)
    for line in ("thesis: thesis:backup", f"thesis:one {thesis.pk}:one/backup"):
        assert "into itself" in ctl(f"cp -r {line}", Exit.USAGE)
    ctl("cp -r thesis:one thesis:one2")

    assert (paths("."), paths(disk)) == ([], ["one/model", "one2/model", "one2/one/model"])


def test_sweep_stands_for_its_outputs_and_a_job_for_its_own(ctl, course, world):
    jobs = Jobs(world, course.student)
    sweep = jobs.submit(None, array="1-2", name="rates")
    for job in jobs.running(sweep):
        jobs.finish(job, writes={"model": str(job.array_index)})

    ctl("cp -r rates: all")
    ctl(f"cp {job.pk}:model last")

    assert (paths("all"), Path("last").read_text()) == (["1/model", "2/model"], "2")


def test_colleagues_volume_cannot_take_the_name_of_ones_own_session(ctl, disk, course, world):
    course.share(theirs := course.personal(course.lead, "thesis"), writable=True)
    Path("secret").touch()

    ctl("cp secret thesis:")

    assert (paths(disk), paths(world.lab.file_servers.folder(theirs))) == (["secret"], [])


def test_ticket_holds_only_while_its_rights_its_token_and_its_hour_do(world, thesis, course, monkeypatch):
    monkeypatch.setattr(files, "CHECK_SECONDS", 0)
    monkeypatch.setattr(files.Files, "_cut_when_revoked", lambda *_: files.asyncio.sleep(0))
    student, volume = course.student, course.of_group()
    course.share(volume, writable=True)
    own, shared = ticket_to(world, thesis, student), ticket_to(world, volume, student)
    assert [ask(grant, "PUT", "f", data=b"x").status_code for grant in (own, shared)] == [200, 200]
    assert AuditEntry.objects.filter(action__endswith=".open_files", actor_id=student.pk).count() == 2

    course.share(volume, writable=False)
    reading = ticket_to(world, volume, student)
    assert ask(shared).json()["error"]["message"] == "You can no longer write to these files."
    assert (reading["writable"], ask(reading, path="f").text, ask(reading, "DELETE", "f").status_code) == (
        False,
        "x",
        403,
    )

    api_token = issue_token(student, name="other", actor=student)[1]
    assert [ask(own | {"ticket": text}).status_code for text in ("", "ü".encode().hex(), api_token)] == [401, 403, 403]
    assert Browser().get(f"{own['url']}f?ticket={own['ticket']}").status_code == 403
    world.outage(minutes=61)
    assert "expired" in ask(own).json()["error"]["message"]
    assert file_tickets.check(fresh(world.cluster), own["ticket"], is_under_way=True).size_bytes

    own = ticket_to(world, thesis, student)
    for other_gateway in (None, Cluster(pk="clu_other")):
        with pytest.raises(file_tickets.BadTicket, match="another address"):
            file_tickets.check(other_gateway, own["ticket"])
    ApiToken.objects.filter(user=student).delete()
    assert ask(own).json()["error"]["code"] == "bad_ticket"


def test_ticket_does_not_keep_the_unix_groups_that_its_person_has_lost(world, way_in, course, monkeypatch):
    monkeypatch.setattr(files, "ROUTE_SECONDS", 0)
    identity = PosixIdentity.objects.create(user=course.student, uid=4000, extra_gids=[7000])
    grant = ticket_to(world, course.personal(course.student), course.student)
    assert ask(grant, "PUT", "f", data=b"x").status_code == 200

    identity.extra_gids = []
    identity.save()

    assert ask(grant, path="f").text == "x"
    assert [list(spec.identity.extra_gids) for spec, _ in world.lab.file_servers.running.values()] == [[7000], []]


def test_download_under_way_is_cut_when_its_token_ends(world, thesis, disk, course):
    with (disk / "huge").open("wb") as file:
        file.truncate(2**40)
    grant = ticket_to(world, thesis, course.student)
    url = urlsplit(grant["url"])
    connection = HTTPConnection("127.0.0.1", url.port, timeout=30)
    connection.request("GET", f"{url.path}huge", headers={"Authorization": f"Bearer {grant['ticket']}"})
    response = connection.getresponse()

    ApiToken.objects.filter(user=course.student).delete()

    with suppress(ConnectionError, HTTPException):
        while response.read1(2**16):
            assert response.length > 2**40 - 2**32, "It goes on."
    assert response.status == 200


def test_link_downloads_one_path_and_nothing_is_ever_a_page(world, thesis, disk, course, monkeypatch):
    (disk / "a page.html").write_text("<script>")
    sign_in = world.signed_in(course.student)
    link = file_tickets.download_link(
        fresh(thesis), Visitor(course.student, sign_in.session.session_key), "a page.html"
    )
    hostile = {"Content-Type": "text/html", "Content-Disposition": "inline", "Set-Cookie": "a=b", "Refresh": "0"}

    honest = Browser().get(link)
    monkeypatch.setattr(routes_script, "_attachment", lambda _: hostile)
    answer = Browser().get(link)

    assert honest.headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%20page.html"
    assert [answer.headers.get(name) for name in hostile] == ["application/octet-stream", "attachment", None, None]
    assert (answer.text, answer.headers["X-Content-Type-Options"]) == ("<script>", "nosniff")
    assert [Browser().get(link.replace("a%20page.html", "")).status_code, Browser().delete(link).status_code] == [
        403
    ] * 2
    assert "Authorization" in Browser().options(link).headers["Access-Control-Allow-Headers"]


def test_request_waits_for_its_server_and_then_says_why_it_is_not_there(world, thesis, course, monkeypatch):
    monkeypatch.setattr(files, "START_SECONDS", 0)
    world.lab.file_servers.slow_to_start = True

    answer = ask(ticket_to(world, thesis, course.student))

    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2")
    assert answer.json()["error"]["message"] == "The file server is starting. Downloading the image."
