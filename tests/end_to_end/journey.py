"""The product's main job, through the API, on whichever runtime the server has."""

from datetime import datetime, timedelta
from decimal import ROUND_DOWN, Decimal

from tests.support.visiting import visit


def run_in(api, session, code):
    return visit(api, session).run_code(code).strip()


def work_pause_resume_and_terminate(api, session):
    path = f"/sessions/{session['id']}"
    api.wait_until(session, "running")
    assert run_in(api, session, "open('result.txt', 'w').write(str(6 * 7)); print('saved')") == "saved"
    assert "Jupyter Server" in api.get(f"{path}/logs")["text"]

    api.post(f"{path}/pause")
    api.wait_until(session, "paused")
    assert api.get("/wallets/me")["held"] == "0.000000"

    api.post(f"{path}/resume", {"gpu": {"offering": session["gpu"]["offering"], "share": 0.5}})
    api.wait_until(session, "running")
    assert [run["gpu"]["share"] for run in api.results(f"{path}/runs")] == [0.5, 0.25]
    assert run_in(api, session, "print(open('result.txt').read())") == "42"

    api.post(f"{path}/terminate")
    api.wait_until(session, "terminated")


def expected_cost(api, session):
    """Work the bill out from the runs' times and shares alone, at the default of one credit for a card-hour."""
    total = Decimal(0)
    for run in api.results(f"/sessions/{session['id']}/runs"):
        billed = datetime.fromisoformat(run["billed_until"]) - datetime.fromisoformat(run["ready_at"])
        cost = Decimal(str(run["gpu"]["share"])) * (billed // timedelta(microseconds=1)) / 3_600_000_000
        total += cost.quantize(Decimal("0.000001"), ROUND_DOWN)
    return total


def assert_billed_exactly(server, api, session, *, opening_balance=100):
    cost = expected_cost(api, session)
    wallet = api.get("/wallets/me")
    assert cost > 0
    assert Decimal(api.get(f"/sessions/{session['id']}")["cost"]) == cost
    assert (Decimal(wallet["balance"]), Decimal(wallet["held"])) == (opening_balance - cost, 0)
    assert "The ledger is sound" in server.manage("check_ledger")


def quarter_card(api, **options):
    return api.post(
        "/sessions", {"name": "work", "gpu": {"offering": api.results("/offerings")[0]["id"], "share": 0.25}, **options}
    )
