"""The file browser, with a real gateway and file server."""

import hashlib
import os
import tarfile

import pytest
from playwright.sync_api import expect

from tests.browser.steps import PATIENCE_MS, report_policy_violations, sign_in

pytestmark = [pytest.mark.browser, pytest.mark.embedded]

USER = "user1@example.org"
PART = 8 * 2**20
DROP = """(page) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(["dropped"], "dropped.txt"));
    page.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def test_files_go_up_and_come_down_whole_whatever_interrupts_them(server, chromium, tmp_path):
    del server.env["GSHARE_LOCAL_RUNTIME"]
    volume = server.start(demo=True).api(USER).post("/volumes", {"name": "Data", "size_gib": 1})
    problems, parts, context = [], [], chromium.new_context(base_url=server.url)
    context.set_default_timeout(PATIENCE_MS)
    report_policy_violations(context, lambda violation: problems.append(violation))
    page = context.new_page()
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(f"/volumes/{volume['id']}/")
    sign_in(page, USER)
    page.get_by_role("link", name="Files").click()
    status = page.locator("#upload [role=status]")

    def choose(label, paths):
        expect(page.get_by_text(label)).to_be_visible()
        page.get_by_label(label).set_input_files(paths)

    def download(name):
        with page.expect_download() as started:
            page.get_by_label(f"Download {name}").click()
        return started.value.path()

    # Sizes on both sides of where SHA-256 pads, since the server refuses a file whose hash is wrong.
    (folder := tmp_path / "set #1" / "50% é").mkdir(parents=True)
    for size in (0, 55, 56, 64):
        (folder / str(size)).write_bytes(os.urandom(size))
    choose("Choose a folder", folder.parent)
    expect(status).to_have_text("Uploaded 4 files.")
    with tarfile.open(download("set #1")) as archive:
        found = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert found == {f"set #1/50% é/{path.name}": path.read_bytes() for path in folder.iterdir()}

    def second_parts_fail(route):
        parts.append(first := int(route.request.headers.get("content-range", "bytes -1-")[6:].rpartition("-")[0]))
        route.abort() if first == PART and is_broken else route.fallback()

    large, is_broken = tmp_path / "large.bin", True
    page.route("**/large.bin?modified_ns=*", second_parts_fail)
    large.write_bytes(os.urandom(PART + 100))
    choose("Choose files", large)
    expect(status).to_contain_text("Trying again.")
    page.get_by_role("button", name="Stop").click()
    expect(status).to_contain_text("Uploaded 0 of 1 file.")
    assert parts.count(0) == 1

    # It carries on from that file's first part, finds that this is another file, and begins again.
    is_broken = False
    parts.clear()
    large.write_bytes(os.urandom(PART + 100))
    choose("Choose files", large)
    expect(status).to_have_text("Uploaded 1 file.")
    assert parts == [PART, 0, PART]
    assert hashlib.sha256(download("large.bin").read_bytes()).digest() == hashlib.sha256(large.read_bytes()).digest()

    page.once("dialog", lambda question: question.dismiss())
    choose("Choose files", large)
    expect(status).to_have_text("Nothing was uploaded.")
    page.locator("body").evaluate(DROP)
    assert download("dropped.txt").read_text() == "dropped"

    page.get_by_label("Delete large.bin").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".file-name")).to_have_text(["set #1/", "dropped.txt"])
    assert problems == []
    assert "Traceback" not in server.output()
