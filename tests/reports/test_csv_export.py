import asyncio
import codecs
from decimal import Decimal

import pytest
from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIHandler
from django.db import OperationalError, connection
from django.db.models.signals import post_init

from apps.accounts.services import issue_token
from apps.audit import services as audit
from apps.audit.models import AuditEntry
from apps.core import csv_export
from apps.core.csv_export import CsvResponse
from tests.reports.downloads import lines_of


def cell(value):
    [line] = lines_of(CsvResponse("name", ["cell", "next"], [[value, "x"]]))
    return line["cell"]


@pytest.mark.embedded
def test_text_that_a_spreadsheet_would_run_or_rewrite_stays_text():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "\nx", "  =1", "\uff1d1"]
    values = ["007", "1E5", "$5", "(5)", "3-4", "2030-03-01", "Sept 2", "MARCH1", "1-Dec", "9 PM", "true", "#N/A"]
    for text in [*formulas, *values]:
        assert cell(text) == f"'{text}"
    assert cell("a;=1+1\n@b") == "a;'=1+1\n'@b"


@pytest.mark.embedded
def test_other_text_and_amounts_are_written_as_they_are():
    for text in ['a "b", c\r\nd', "a-b@example.org", "3D vision", "May", "Marketing 101", "Größe 研究", ""]:
        assert cell(text) == text
    amounts = ["-0.000001", "99999999999.999999", "0.000000"]
    assert [cell(Decimal(amount)) for amount in amounts] == amounts


@pytest.mark.embedded
def test_excel_is_told_the_encoding_and_the_browser_a_safe_name():
    response = CsvResponse('Größe "../x"\r\n bill', ["a"], [])
    assert response.getvalue() == codecs.BOM_UTF8 + b"a\r\n"
    assert response["Content-Disposition"] == "attachment; filename*=utf-8''gr%C3%B6%C3%9Fe-x-bill.csv"


@pytest.mark.embedded
def test_a_file_that_an_error_cuts_short_says_so_and_breaks_the_download():
    def rows():
        yield ["first"]
        raise OperationalError

    received = bytearray()
    with pytest.raises(OperationalError):  # noqa: PT012
        for chunk in CsvResponse("name", ["a"], rows()):
            received += chunk
    assert received.decode().splitlines()[-1] == csv_export.CUT_SHORT


@pytest.mark.django_db(transaction=True)
def test_under_asgi_a_batch_is_read_only_once_the_last_is_sent_and_no_connection_waits(world, monkeypatch):
    monkeypatch.setattr(csv_export, "BATCH_SIZE", 10)
    audit.record_all(audit.entry("note.add", world.group, actor=None) for _ in range(25))
    headers = [(b"authorization", f"Bearer {issue_token(world.admin, name='test', actor=None)[1]}".encode())]
    scope = {"type": "http", "method": "GET", "path": "/api/v1/audit-log/export", "query_string": b"action=note"}
    loaded, sent = [], []

    def count(instance, **_):
        loaded.append(instance.action)

    async def send(message):
        if body := message.get("body"):
            is_connected = await sync_to_async(lambda: connection.connection is not None)()  # In the request's thread.
            sent.append((body.count(b"\n"), loaded.count("note.add"), is_connected))

    async def download():
        incoming = asyncio.Queue()
        incoming.put_nowait({"type": "http.request"})
        await ASGIHandler()(scope | {"headers": [(b"host", b"localhost"), *headers]}, incoming.get, send)

    post_init.connect(count, AuditEntry)  # Until `count` is collected.
    asyncio.run(download())
    assert sent == [(1, 0, False), (10, 10, False), (10, 20, False), (5, 25, False)]
