"""The gateway as a program, and as the front of `gshare up`."""

import asyncio
import socket
import ssl
from http.client import HTTPSConnection

import pytest
from aiohttp import web

from tests.runtimes.kubernetes.credentials import self_signed
from tests.support.ports import free_port
from tests.support.waiting import wait_for
from workers.gateway import listening


def write(identity, folder):
    (folder / "chain.pem").write_text(identity.certificate)
    (folder / "key.pem").write_text(identity.key)
    return str(folder / "chain.pem"), str(folder / "key.pem")


def test_renewed_certificate_is_taken_up_and_a_half_written_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(listening, "RENEWAL_CHECK_SECONDS", 0.01)
    first, second = self_signed("gpu.test"), self_signed("gpu.test")
    certificate, listener = listening.Certificate(*write(first, tmp_path)), listening.listen("127.0.0.1", 0)
    address = listener.getsockname()

    async def handle(request):
        return web.Response()

    async def served():
        await asyncio.sleep(0.05)
        return await asyncio.to_thread(ssl.get_server_certificate, address)

    async def renew():
        async with listening.serving(handle, [listener], certificate, grace_seconds=0.1):
            (tmp_path / "chain.pem").write_text(second.certificate)
            assert await served() == first.certificate
            write(second, tmp_path)
            async with asyncio.timeout(30):
                while await served() != second.certificate:
                    pass

    asyncio.run(renew())


@pytest.mark.embedded
def test_up_serves_https_and_the_console_knows_its_caller(server, tmp_path):
    identity = self_signed("gshare.test")
    chain, key = write(identity, tmp_path)
    server.env |= {"GSHARE_PUBLIC_URL": "https://gshare.test", "GSHARE_ACCESS_LOG": "true", "GSHARE_TLS_KEY": key}
    server.env["GSHARE_TLS_CERTIFICATE"] = key
    assert "not a PEM certificate and its key" in server.run("up", "--port", server.port).stderr
    server.env["GSHARE_TLS_CERTIFICATE"] = chain
    server.spawn(*server.command, "up", "--port", str(server.port))

    def get(host, path):
        trust = ssl.create_default_context(cadata=identity.certificate)
        connection = HTTPSConnection("127.0.0.1", server.port, context=trust, source_address=("127.0.0.9", 0))
        connection.request("GET", path, headers={"Host": host, "X-Forwarded-For": "192.0.2.1"})
        with connection.getresponse() as response:
            connection.close()
            return response

    wait_for(lambda: "gShare is at" in server.output(), what=server.output)
    page, session = get("gshare.test", "/accounts/login/"), get(f"ses-{'0' * 26}.gshare.test", "/api")

    assert (page.status, page.headers["Strict-Transport-Security"]) == (200, "max-age=31536000")
    assert (session.status, session.headers["WWW-Authenticate"]) == (401, "gShare-Link")
    wait_for(lambda: "127.0.0.9" in server.output(), what=server.output)
    with socket.create_connection(("127.0.0.1", server.port), 30) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"200" not in plain.recv(100)
    assert [word for word in ("192.0.2.1", "/changes", "Traceback") if word in server.output()] == []


@pytest.mark.embedded
def test_gateway_whose_token_is_refused_says_so_and_exits(server):
    server.start().env["GSHARE_GATEWAY_TOKEN"] = "wrong"
    flags = ["--url", server.url, "--cluster-id", f"clu_{'0' * 26}", "--host", "127.0.0.1", "--port", free_port()]

    ended = server.run("gateway", *flags)

    assert (ended.returncode, "gateway-token NAME" in ended.stderr, "Traceback" in ended.stderr) == (1, True, False)
