"""A lead takes a class through a term on a real cluster, and into the next, by the pages alone."""

import csv
import re
import zipfile

import pytest
from playwright.sync_api import expect

from apps.runtimes.kubernetes import objects
from tests.browser.steps import confirm, expect_state, sign_in
from tests.browser.window import Window, accept_invitation
from tests.support.cluster import cluster_under_test
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.cluster, pytest.mark.embedded]

COURSE, NEXT_TERM, TEMPLATE, LEAD = "Deep learning", "Deep learning, summer", "Exercises", "lecturer@example.org"
ADA, BEN, CY = (f"{name}@example.org" for name in ("ada", "ben", "cy"))
HEADINGS = '"First name","Last name","Email address",Groups,Credits\n'
ROWS = [f'Ada,One,{ADA},"Tutorial A, Team 1",6\n', f"Ben,Two,{BEN},,6\n", f"Cy,Three,{CY},,6\n"]
NEVER_COMES = "Di,Four,di@example.org,,6\n"
FIRST_SHEET, SECOND_SHEET, ADAS_ANSWER = "What is 6 x 7?", "What is 6 x 8?", "It is 42."
LAST_DAY_PASSES = (
    "from django.utils import timezone; from apps.accounts.models import Group; from apps.people.services import terms;"
    "Group.objects.exclude(term_ends_at=None).update(term_ends_at=timezone.now()); terms.sweep()"
)


@pytest.fixture
def admin(server):
    """The site's admin, who only makes the group, invites its lead and funds it."""
    cluster = cluster_under_test()
    server.env |= {"GSHARE_LOCAL_RUNTIME": "off", "GSHARE_DEFAULT_IMAGE": cluster.image}
    api = server.start().api()
    api.post("/clusters", {"name": "under-test", "kubeconfig": cluster.kubeconfig_path.read_text()})
    api.patch(f"/presets/{api.results('/presets')[0]['id']}", {"memory_mib": 768})
    course = api.post("/groups", {"name": COURSE})
    api.post("/invitations", {"email": LEAD, "group": course["id"], "role": "group_admin"})
    fund(api, COURSE)
    yield api
    cluster.client().delete(objects.NAMESPACES, course["namespace"])


def fund(admin, name):
    [group] = (group for group in admin.results("/groups") if group["name"] == name)
    admin.post(f"/credits/{group['id']}/fund", {"amount": "100"})


def open_tab(lead, name):
    lead.follow("Manage")
    lead.follow_tab(name)


def text_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def import_list(lead, rows):
    lead.follow("Import people")
    lead.page.get_by_label("Spreadsheet").set_input_files(text_file("participants.csv", HEADINGS + "".join(rows)))
    lead.submit("Preview", {"Credits for each person": "10"})
    expect(lead.page.locator("#rows")).to_contain_text("Ada One")
    lead.submit("Import")


def make_template(lead):
    """Return its link."""
    open_tab(lead, "Templates")
    lead.follow("New template")
    lead.page.get_by_role("radio", name="1/4").check()
    lead.page.get_by_label("Staff may enter").check()
    lead.page.get_by_label("Staff may collect").check()
    lead.submit("Save template", {"Name": TEMPLATE})
    hand_out(lead, FIRST_SHEET)
    return lead.page.locator("#link").inner_text()


def hand_out(lead, sheet):
    lead.follow("Add files")
    lead.page.get_by_label("Files", exact=True).set_input_files(text_file("sheet.txt", sheet))
    lead.submit("Upload and hand out", {"Into the folder": "week-1"})


def follow_link(student, link):
    """In a new tab, as from a course page. It ends in JupyterLab by itself."""
    tab = student.page.context.new_page()
    tab.goto(link)
    expect(tab.locator("#terms")).to_contain_text("Staff may enter the session.")
    tab.get_by_role("button", name="Start and open JupyterLab").click()
    tab.wait_for_url("**/lab", wait_until="commit")
    expect(listed(tab, "week-1")).to_be_visible()
    return tab


def listed(lab, name):
    return lab.locator(".jp-DirListing-item").filter(has=lab.get_by_text(name, exact=True))


def open_sheet(lab):
    listed(lab, "week-1").dblclick()
    listed(lab, "sheet.txt").dblclick()
    return lab.locator(".jp-FileEditor .cm-content")


def wait_for_handout(lead):
    def has_arrived():
        lead.page.reload()
        return "With the latest handout 3" in " ".join(lead.page.locator("#counts").inner_text().split())

    wait_for(has_arrived, interval=1, what="the handout to reach everyone")


def help_ada(lead, adas_lab):
    adas_lab.get_by_role("button", name="Raise hand").click()
    adas_lab.get_by_label("What is it about?").fill("Is 42 right?")
    adas_lab.get_by_role("button", name="Raise my hand").click()
    expect(adas_lab.get_by_role("button", name="Hand raised: you are next")).to_be_visible()

    open_tab(lead, "Lesson")
    hand = lead.page.locator("#hands li")
    expect(hand).to_contain_text(["Is 42 right?"])
    with lead.page.context.expect_page() as entered:
        hand.get_by_role("button", name="Enter").click()
    expect(entered.value.locator(".jp-DirListing")).to_contain_text(re.compile("week-1|sheet.txt"))
    entered.value.close()
    hand.get_by_role("button", name="Lower").click()
    lead.submit("Send to all", {"Message": "Save your work now."})
    expect(adas_lab.get_by_text("Save your work now.")).to_be_visible()
    expect(adas_lab.get_by_role("button", name="Raise hand")).to_be_visible()


def collect(lead):
    """Return the text of each file in the archive."""
    open_tab(lead, "Collected work")
    lead.submit("Collect", {"Folder": "week-1"})
    expect(lead.page.locator("#tally")).to_have_text("Collected: 3 · No session: 1")
    with lead.page.expect_download() as download:
        lead.page.locator("#download").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        names = [name for name in archive.namelist() if ".ipynb_checkpoints" not in name]  # JupyterLab's own copies.
        return {name: archive.read(name).decode("utf-8-sig") for name in names}


def test_a_lead_takes_a_class_through_a_term(admin, server, open_page):
    lead, ada, ben, cy = (Window(open_page()) for _ in range(4))
    accept_invitation(server, lead, LEAD)
    lead.follow("Manage")
    import_list(lead, [*ROWS, NEVER_COMES])
    lead.follow_tab("Limits")
    lead.submit("Save limits", {"GPUs at once (cards)": "0.25"})
    link = make_template(lead)

    for student, address in [(ada, ADA), (ben, BEN), (cy, CY)]:
        accept_invitation(server, student, address)
        student.follow("Wallet")
        expect(student.page.locator("#available")).to_have_text("10.00")  # And not the registrar's 6.
    for student in (ben, cy):  # In turn, since each JupyterLab that loads takes a whole core.
        follow_link(student, link).close()
    cy.follow("Sessions", "New session")
    expect(cy.page.locator("#verdict")).to_contain_text(f"ask the leads of {COURSE} to raise the limit")
    cy.page.close()

    sheet = open_sheet(adas_lab := follow_link(ada, link))
    expect(sheet).to_have_text(FIRST_SHEET)
    sheet.fill(ADAS_ANSWER)
    with adas_lab.expect_response(lambda answer: answer.request.method == "PUT" and "sheet.txt" in answer.url):
        adas_lab.keyboard.press("ControlOrMeta+s")
    hand_out(lead, SECOND_SHEET)
    wait_for_handout(lead)

    ben.follow("Sessions")
    ben.page.locator("#sessions").get_by_role("link", name=TEMPLATE, exact=True).click()
    expect_state(ben.page, "Running")
    confirm(ben.page, "Pause")
    help_ada(lead, adas_lab)
    adas_lab.close()
    expect_state(ben.page, "Paused")

    files = collect(lead)
    outcomes = {row["name"]: row["outcome"] for row in csv.DictReader(files.pop("students.csv").splitlines())}
    assert outcomes == dict.fromkeys(["Ada One", "Ben Two", "Cy Three"], "Collected") | {"Di Four": "No session"}
    assert files == {
        f"Ada One ({ADA})/sheet.txt": ADAS_ANSWER,
        f"Ada One ({ADA})/sheet.handout-2.txt": SECOND_SHEET,
        f"Ben Two ({BEN})/sheet.txt": SECOND_SHEET,
        f"Cy Three ({CY})/sheet.txt": SECOND_SHEET,
    }
    ada.page.goto("/collected/")
    ada.follow("week-1")
    expect(ada.page.locator("#files")).to_contain_text("sheet.handout-2.txt")

    lead.follow("End the term")
    lead.submit("Warn everyone, and end the term")
    ada.page.goto("/inbox/")
    expect(ada.page.locator("#notifications")).to_contain_text(f"The term of {COURSE} ends")
    server.manage("shell", "-c", LAST_DAY_PASSES)
    wait_for(lambda: {each["state"] for each in admin.results("/sessions")} <= {"terminated"}, what="sessions to end")
    lead.page.reload()
    lead.follow("Archived: bill and next term")
    assert {line["email"] for line in lead.download("Download the bill")} == {ADA, BEN, CY}

    lead.submit("Start next term", {"Name of the new group": NEXT_TERM})
    fund(admin, NEXT_TERM)
    import_list(lead, ROWS[:1])
    ada.page.goto("/groups/")
    ada.submit(f"Accept {NEXT_TERM}")
    lead.follow_tab("Limits")
    expect(lead.page.get_by_label("GPUs at once")).to_have_value("0.25")
    lead.follow_tab("Templates")
    lead.follow(TEMPLATE)
    expect(lead.page.locator("#files")).to_contain_text("week-1/sheet.txt")

    returning = open_page()
    returning.goto(lead.page.locator("#link").inner_text())
    sign_in(returning, ADA)
    expect(returning.locator("#go-on")).to_contain_text("Starts now")
    expect(returning.locator("#go-on")).to_contain_text("Your credit10.00")
