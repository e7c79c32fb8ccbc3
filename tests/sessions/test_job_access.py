from urllib.parse import parse_qs, urlsplit

import pytest

from apps.personal.services import ssh_keys
from apps.sessions.models import Job
from apps.sessions.services import origins, visits
from tests.pages.reading import Page, visit
from tests.personal.keys import ed25519


@pytest.fixture
def jobs(world, alice):
    """One that runs, and one that waits for it."""
    api = world.api(alice)
    first = api.post("/api/v1/jobs", {"command": ["train"]}).data
    second = api.post("/api/v1/jobs", {"command": ["test"], "session": first["session"]}).data
    world.settle()
    ssh_keys.add_key(alice, public_key=ed25519(1))
    return [Job.objects.get(pk=job["id"]) for job in (first, second)]


def ways_into(api, job):
    path = f"/api/v1/jobs/{job.pk}"
    return api.post(f"{path}/connect", {"port": 6006}), api.post(f"{path}/ssh"), api.get(f"{path}/address?port=6006")


def test_a_running_job_has_ports_and_ssh(world, alice, jobs):
    link, tunnel, address = (answer.data for answer in ways_into(world.api(alice), jobs[0]))

    link, run = urlsplit(link["url"]), jobs[0].runs.get()
    admission, _cookie = visits.enter(None, parse_qs(link.query)["link"][0], link.netloc)
    assert (admission.run_id, admission.port, admission.url) == (run.pk, 6006, address["url"])
    assert visits.enter_by_ssh(None, tunnel["ticket"], urlsplit(tunnel["url"]).netloc)[0].run_id == run.pk


def test_a_job_never_leads_into_another_job_of_its_session(world, alice, jobs):
    def statuses():
        return [{answer.status_code for answer in ways_into(world.api(alice), job)} for job in jobs]

    assert statuses() == [{200}, {409}]
    world.lab.finish(jobs[0].session, 0)
    world.advance(seconds=15)
    assert statuses() == [{409}, {200}]


def test_a_running_jobs_page_leads_to_its_ports_and_its_ssh_host(world, alice, jobs):
    browser, (running, waiting) = world.signed_in(alice), (job.get_absolute_url() for job in jobs)
    assert f"{running}ssh-and-ports/" in visit(browser, running).values_of("href")
    assert "SSH and ports" not in visit(browser, waiting)

    assert f"ssh {jobs[0].pk.lower()}.gshare" in visit(browser, f"{running}ssh-and-ports/")
    opened = browser.post(f"{running}ssh-and-ports/", {"port": 6006})
    assert opened.url.startswith(origins.url_of(jobs[0].session, 6006))
    assert "only while it runs" in Page(browser.post(f"{waiting}ssh-and-ports/", {"port": 6006}))
