"""A group lead runs a course in a real browser, beside another group that they must never see."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from openpyxl import Workbook
from playwright.sync_api import expect

from apps.core.amounts import format_rough_credits
from tests.browser.steps import confirm, expect_state
from tests.browser.window import Window, accept_invitation
from tests.end_to_end.journey import expected_cost
from tests.support.server import ADMIN, PASSWORD
from tests.support.world import micros

pytestmark = [pytest.mark.browser, pytest.mark.embedded]

LEAD = "lecturer@example.org"
STUDENTS = [f"student{number:03}@example.org" for number in range(1, 200)]
ALSO_IN_THE_OTHER_GROUP = "user3@example.org"
ONLY_IN_THE_OTHER_GROUP = "user2@example.org"
OTHER_GROUP = "Vision lab"
OTHER_GROUPS_AFFAIRS = [OTHER_GROUP, ONLY_IN_THE_OTHER_GROUP, "unpublished-idea", "secret deadline", "777.77", "55.55"]


def keep_busy(server, admin, other):
    """Give the other group people, money, a request and a bill."""
    admin.post("/memberships", {"email": ONLY_IN_THE_OTHER_GROUP, "group": other["id"]})
    admin.post(f"/credits/{other['id']}/fund", {"amount": "833.32"})
    admin.post(f"/credits/{other['id']}/grant", {"recipients": [ALSO_IN_THE_OTHER_GROUP], "amount": "55.55"})
    member = server.api(ALSO_IN_THE_OTHER_GROUP)
    member.post("/credit-requests", {"group": other["id"], "amount": "9", "reason": "A secret deadline"})
    gpu = {"offering": member.results("/offerings")[0]["id"], "share": 0.25}
    session = member.wait_until(member.post("/sessions", {"name": "unpublished-idea", "gpu": gpu}), "running")
    member.post(f"/sessions/{session['id']}/pause")
    member.wait_until(session, "paused")
    assert expected_cost(member, session) > 0


def open_course(admin, organization):
    """All that the site's admin does for it."""
    if datetime.now(UTC).hour == 23:  # The month must not end during the test.
        admin.patch(f"/organizations/{organization}", {"time_zone": "Asia/Tokyo"})
    course = admin.post("/groups", {"name": "Deep learning 101", "organization": organization})
    admin.post("/invitations", {"email": LEAD, "group": course["id"], "role": "group_admin"})
    admin.post(f"/credits/{course['id']}/fund", {"amount": "2500"})
    return course


def class_list(folder):
    book = Workbook()
    for row in (["Deep learning 101, winter term"], [], ["Name", "E-Mail"]):
        book.active.append(row)
    for number, address in enumerate([*STUDENTS, ALSO_IN_THE_OTHER_GROUP], 1):
        book.active.append([f"Student {number}", address])
    book.save(path := folder / "class list.xlsx")
    return path


def tabs(window, group):
    links = window.page.get_by_label(f"Manage {group['name']}").get_by_role("link").all()
    return [link.get_attribute("href") for link in links]


def look_everywhere(window, group):
    for path in [*tabs(window, group), "/", "/inbox/", "/teams/", "/volumes/", "/wallet/"]:
        for query in ("", "?q=user"):  # Those addresses sort after the first page of a long list.
            response = window.page.request.get(path + query)
            assert response.ok, path
            window.seen += response.text()


@pytest.mark.soak
def test_a_lead_runs_a_course_alone_and_sees_nothing_of_another_group(server, open_page, tmp_path):
    admin = server.start(demo=True).api()
    other = next(group for group in admin.results("/groups") if group["name"] == OTHER_GROUP)
    course = open_course(admin, other["organization"])
    keep_busy(server, admin, other)
    lead, student = Window(open_page()), Window(open_page())
    accept_invitation(server, lead, LEAD)

    lead.follow("Manage", "Import people")
    lead.page.get_by_label("Spreadsheet").set_input_files(class_list(tmp_path))
    lead.submit("Preview")
    lead.submit("Import")
    expect(lead.page.get_by_text("200 added")).to_be_visible()

    lead.follow("Credits")
    lead.page.get_by_label("Tick all").check()
    lead.submit("Search", {"Name or email": STUDENTS[0]})
    expect(lead.page.get_by_text("201 ticked, 200 of them not shown here")).to_be_visible()
    lead.submit("Grant credits")
    lead.submit("Grant", {"Amount for each": "10"})
    expect(lead.page.locator("#handed-out")).to_have_text("2,010.00")  # The lead is a member too.
    expect(lead.page.get_by_text("None ticked")).to_be_visible()

    lead.follow("Manage")
    lead.page.get_by_label(f"Manage {course['name']}").get_by_role("link", name="Volumes").click()
    lead.submit("Create volume", {"Name": "Course data"})
    lead.page.get_by_label("Access").select_option(label="Read-only")
    lead.submit("Share")

    accept_invitation(server, student, STUDENTS[0])
    student.follow("New session")
    student.page.get_by_label("Course data").check()
    student.submit("Start session")
    expect_state(student.page, "Running")
    expect(student.page.locator("#volumes")).to_contain_text(re.compile(r"read-only", re.IGNORECASE))
    confirm(student.page, "Pause")
    expect_state(student.page, "Paused")
    student.follow("Wallet")
    student.submit("Send request", {"Amount": "25", "Reason": "The final project"})

    lead.follow("Manage", "Credits", "Answer")
    lead.submit("Approve")
    expect(lead.page.locator("#balance")).to_have_text("465.00")

    lead.follow("Reports")
    bill = lead.download("Download the month's bill")
    as_student = server.api(STUDENTS[0])
    cost = expected_cost(as_student, as_student.results("/sessions")[0])
    ledger = {charge["id"]: charge["amount"] for charge in admin.results(f"/charges?group_id={course['id']}")}
    assert {line["transfer_id"]: line["credits"] for line in bill} == ledger
    assert sum(map(Decimal, ledger.values())) == cost > 0
    expect(lead.page.locator("#total-credits")).to_have_text(format_rough_credits(micros(cost)))
    assert Decimal(as_student.get("/wallets/me")["balance"]) == 10 + 25 - cost
    assert "The ledger is sound" in server.manage("check_ledger")

    look_everywhere(lead, course)
    assert [affair for affair in OTHER_GROUPS_AFFAIRS if affair in lead.seen] == []

    # Someone who may see the other group does find each of those words on the same pages.
    witness = Window(open_page())
    witness.submit("Sign in", {"Email": ADMIN, "Password": PASSWORD})
    witness.follow("Manage", OTHER_GROUP)
    look_everywhere(witness, other)
    assert [affair for affair in OTHER_GROUPS_AFFAIRS if affair not in witness.seen] == []
    assert {lead.page.request.get(path).status for path in tabs(witness, other)} == {404}
