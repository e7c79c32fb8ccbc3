"""The product's main job, in a real browser, against a real server and a real JupyterLab."""

import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from apps.core.amounts import format_rough_credits
from tests.browser.steps import confirm, expect_state, open_jupyterlab, run_in_new_notebook, save_notebook, sign_in
from tests.end_to_end.journey import expected_cost
from tests.support.world import micros

pytestmark = [pytest.mark.browser, pytest.mark.embedded]

USER = "user1@example.org"


def test_a_session_runs_a_notebook_keeps_its_files_and_costs_what_the_wallet_says(server, open_page):
    api = server.start(demo=True).api(USER)
    page = open_page()
    expect(page.get_by_text("The cards are simulated")).to_be_visible()
    sign_in(page, USER)

    page.get_by_role("link", name="New session", exact=True).click()
    expect(page.locator("#verdict")).to_have_text(re.compile(r"0\.25 credits/h\s+Starts now"))
    page.wait_for_load_state()
    page.get_by_role("radio", name="1/2").check()
    expect(page.locator("#verdict")).to_have_text(re.compile(r"0\.50 credits/h\s+Starts now"))
    page.get_by_role("button", name="Start session").click()

    lab = open_jupyterlab(page)
    output = run_in_new_notebook(lab, "open('result.txt', 'w').write(f'The answer is {6 * 7}'); print('saved')")
    expect(output).to_have_text("saved")
    save_notebook(lab)
    lab.close()

    page.get_by_role("link", name="Show log").click()
    expect(page.locator("#log")).to_contain_text("Jupyter Server")
    confirm(page, "Pause")
    expect_state(page, "Paused")
    page.get_by_role("button", name="Resume").click()

    lab = open_jupyterlab(page)
    lab.locator(".jp-DirListing-item", has_text="result.txt").dblclick()
    expect(lab.locator(".jp-FileEditor .cm-content")).to_have_text("The answer is 42")
    lab.close()

    confirm(page, "Terminate")
    expect_state(page, "Terminated")
    cost = expected_cost(api, api.results("/sessions")[0])
    assert cost > 0
    assert page.locator("#cost").inner_text() == format_rough_credits(micros(cost))

    page.get_by_role("link", name="Wallet").click()
    expect(page.locator("#held")).to_have_text("0.00")
    run_costs = page.locator("#runs [data-label=Cost]").all_inner_texts()
    assert (len(run_costs), sum(map(Decimal, run_costs))) == (2, cost)
    assert page.locator("#balance").inner_text() == format_rough_credits(micros(100 - cost))
