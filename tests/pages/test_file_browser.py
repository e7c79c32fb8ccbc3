from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

from apps.audit.models import AuditEntry
from apps.sessions.workspaces.services import browsing
from tests.pages.reading import Page
from tests.storage.scene import Scene

pytestmark = pytest.mark.embedded


@pytest.fixture
def session(world, alice):
    return world.ask("pause", world.start(alice))


@pytest.fixture
def home(world, session):
    return world.lab.file_servers.folder(session)


@pytest.fixture
def browser(world, alice):
    return world.signed_in(alice)


def soup(response):
    assert Page(response).flaws() == []
    return BeautifulSoup(response.content, "html.parser")


def names(page):
    return [cell.text.strip() for cell in page.select(".file-name")]


def left_in(folder):
    return sorted(path.name for path in folder.iterdir())


def link(page, label):
    return page.select_one(f'a[aria-label="{label}"]')["href"]


def test_a_paused_workspace_is_listed_entered_added_to_and_cleared(browser, session, home):
    (home / "runs").mkdir()
    for name, size in ((".bashrc", 0), ("Model.pt", 1536), ("a.txt", 3), ("runs/log", 1)):
        (home / name).write_bytes(b"x" * size)
    top = soup(browser.get(soup(browser.get(session.get_absolute_url())).select_one("#browse")["href"]))
    assert names(top) == ["runs/", "a.txt", "Model.pt", ".bashrc"]
    assert [cell.text for cell in top.select("td.number")] == ["", "3 B", "1.5 KiB", "0 B"]

    runs = soup(browser.get(top.select_one(".file-name a")["href"]))
    made = soup(browser.post(runs.select_one("#new-folder")["action"], {"name": "second try"}, follow=True))
    assert [step.text for step in made.select(".trail a")] == ["work", "runs", "second try"]
    assert (home / "runs/second try").is_dir()

    assert "cannot be brought back" in soup(browser.get(link(top, "Delete runs"))).text
    assert (home / "runs").exists()
    assert "Deleted “runs”." in soup(browser.post(link(top, "Delete runs"), follow=True)).text
    assert "is gone already" in soup(browser.post(link(top, "Delete runs"), follow=True)).text
    assert left_in(home) == [".bashrc", "Model.pt", "a.txt"]
    assert AuditEntry.objects.filter(action="session.open_files").count() == 3


@pytest.mark.parametrize(
    ("name", "shown"),
    [("<img src=x>", "<img src=x>"), ("50%41 & #?+", "50%41 & #?+"), ("caf\udce9", r"caf\xe9"), (" a\nb ", r" a\nb ")],
)
def test_any_name_stays_text_and_leads_to_its_own_file(browser, session, home, name, shown):
    for each in (name, "50A & #?+", "caf\ufffd"):  # What a name would become if it were decoded wrongly.
        (home / each).touch()
    page = soup(browser.get(f"/files/{session.pk}/"))
    links = {anchor.get("aria-label"): anchor["href"] for anchor in page.select(".file-actions a")}
    assert not page.select("#files img")
    target = urlsplit(browser.get(links[f"Download {shown}"])["Location"]).path
    assert unquote(target, errors="surrogateescape").endswith(f"/{name}")
    browser.post(links[f"Delete {shown}"])
    assert left_in(home) == ["50A & #?+", "caf\ufffd"]


def test_a_link_is_followed_only_inside_and_deleting_it_spares_its_target(browser, session, home, tmp_path):
    (home / "real").mkdir()
    (home / "real/kept").touch()
    (tmp_path / "secret").touch()
    (home / "inside").symlink_to("real")
    (home / "outside").symlink_to(tmp_path)
    url = f"/files/{session.pk}/"
    assert names(soup(browser.get(url, {"path": "inside"}))) == ["kept"]
    outside = soup(browser.get(url, {"path": "outside"}))
    assert (names(outside), "leads out of the folder" in outside.text, outside.select("#upload")) == ([], True, [])
    assert browser.get(url, {"path": "real/../.."}).status_code == 404
    browser.post(f"{url}delete/?path=inside")
    browser.post(f"{url}delete/?path=/")
    assert left_in(home) == ["outside", "real"]
    assert (home / "real/kept").exists()


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\0b", "é" * 200, "taken"])
def test_a_folder_that_cannot_be_made_says_why(browser, session, home, name):
    (home / "taken").touch()
    assert (
        "No folder was made."
        in soup(browser.post(f"/files/{session.pk}/new-folder/", {"name": name}, follow=True)).text
    )
    assert left_in(home) == ["taken"]


def test_a_large_folder_is_paged_and_says_where_its_list_ends(browser, session, home, monkeypatch):
    monkeypatch.setattr(browsing, "MAX_LISTED", 150)
    (home / "50%41").mkdir()
    for index in range(151):
        (home / f"50%41/{index:03}").touch()
    first = soup(browser.get(f"/files/{session.pk}/", {"path": "50%2541"}))
    second = soup(browser.get(f"/files/{session.pk}/{first.select_one('[rel=next]')['href']}"))
    assert (len(names(first)), names(second)[-1]) == (100, "149")
    assert "more than the 150 entries" in second.text


def test_the_page_waits_for_the_file_server_by_itself(browser, world, session, home, monkeypatch):
    monkeypatch.setattr(browsing, "LOOK_SECONDS", 0)
    world.lab.file_servers.slow_to_start = True
    waiting = soup(browser.get(f"/files/{session.pk}/"))
    assert "Downloading the image." in waiting.select_one("#waiting").text
    world.lab.file_servers.slow_to_start = False
    ready = soup(browser.get(waiting.select_one("#refresher [data-refresher]")["hx-get"]))
    assert (bool(ready.select("#empty")), ready.select("#refresher [data-refresher]")) == (True, [])


@pytest.mark.parametrize("is_terminated", [False, True])
def test_someone_who_has_left_the_group_downloads_and_changes_nothing(
    browser, world, alice, session, home, is_terminated
):
    (home / "thesis.tex").touch()
    if is_terminated:
        world.ask("terminate", session)
    alice.memberships.all().delete()
    page = soup(browser.get(soup(browser.get(session.get_absolute_url())).select_one("#browse")["href"]))
    assert (names(page), page.select("#upload, #new-folder, [aria-label^=Delete]")) == (["thesis.tex"], [])
    assert "ticket=" in browser.get(page.select_one("#download-all")["href"])["Location"]
    assert browser.post(f"/files/{session.pk}/delete/?path=thesis.tex").status_code == 403
    assert (home / "thesis.tex").exists()


def test_a_volumes_page_offers_its_files_to_those_who_can_open_them(world, alice):
    scene = Scene(world)
    scene.share(volume := scene.personal(scene.student), alice)
    offered = {
        person: bool(soup(world.signed_in(person).get(volume.get_absolute_url())).select("#browse"))
        for person in (scene.student, alice, scene.lead)
    }
    assert offered == {scene.student: True, alice: True, scene.lead: False}
    assert soup(world.signed_in(scene.student).get(f"/files/{volume.pk}/")).select("#empty")
    assert not world.lab.file_servers.running  # Looking alone does not tie a new volume to a node.


def test_a_session_that_has_never_run_is_empty_and_takes_uploads(browser, world, alice):
    world.start(world.person("bob"), count=2)
    queued = world.create(alice, count=1)
    page = soup(browser.get(soup(browser.get(queued.get_absolute_url())).select_one("#browse")["href"]))
    assert page.select("#empty")
    assert page.select("#upload")


def test_the_page_may_send_to_the_gateway_that_has_its_files(browser, session):
    response = browser.get(f"/files/{session.pk}/")
    ticket = browser.post(soup(response).select_one("#upload")["action"]).json()
    [allowed] = [part for part in response["Content-Security-Policy"].split("; ") if part.startswith("connect-src")]
    assert set(allowed.split()[1:]) == {"'self'", "://".join(urlsplit(ticket["url"])[:2])}
