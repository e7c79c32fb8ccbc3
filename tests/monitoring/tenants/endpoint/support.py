import json
from contextlib import contextmanager
from urllib.parse import urlencode

from tests.support.web_server import web_server

FORM = "application/x-www-form-urlencoded"
DOWN = "http://127.0.0.1:1"
NO_SERIES = {"resultType": "vector", "result": []}


def push_cards(feed, namespace, at=None, **percents):
    page = "\n".join(f'util{{namespace="{namespace}",pod="{pod}"}} {n}' for pod, n in percents.items())
    feed.push(page, at=at, instance=namespace)  # Or its `up` would go back in time.


class Source:
    """A client of `/prometheus/`. Keywords are headers, as in `x_tenant_namespace`."""

    def __init__(self, client, token, **headers):
        self.client, self.token = client, token
        self.headers = {"authorization": f"Bearer {token}"} | {k.replace("_", "-"): v for k, v in headers.items()}

    def with_headers(self, **headers):
        return Source(self.client, self.token, **headers)

    def get(self, path, *selectors, **parameters):
        return self.client.get(_url(path), {"match[]": selectors, **parameters}, headers=self.headers)

    def post(self, path, *selectors, **parameters):
        form = urlencode({"match[]": selectors, **parameters}, doseq=True)
        return self.client.post(_url(path), form, content_type=FORM, headers=self.headers)

    def document(self, path, *selectors, **parameters):
        response = self.get(path, *selectors, **parameters)
        assert response.status_code == 200, response.content
        return response.json()

    def data(self, path, *selectors, **parameters):
        return self.document(path, *selectors, **parameters)["data"]

    def values(self, query, *labels, **parameters):
        """Each result's number, by these labels' values joined with spaces."""
        result = self.data("query", query=query, **parameters)["result"]
        found = {" ".join(each["metric"].get(name, "-") for name in labels): float(each["value"][1]) for each in result}
        assert len(found) == len(result), result
        return found

    def warnings(self, query, **parameters):
        return self.document("query", query=query, **parameters).get("warnings", [])


def refusal(response):
    document = response.json()
    assert document.keys() == {"status", "errorType", "error"}
    assert document["status"] == "error"
    return response.status_code, document["errorType"]


def _url(path):
    return f"/prometheus{path}" if path.startswith("/") else f"/prometheus/api/v1/{path}"


@contextmanager
def store(answer):
    """A stand-in for a Prometheus, for the faults that a real one does not show on demand."""
    with web_server(answer) as server:
        server.RequestHandlerClass = type("Handler", (server.RequestHandlerClass,), {"do_POST": _as_get})
        server.socket.listen(128)  # Past the usual five, a connection waits seconds for its next try.
        yield server


def _as_get(handler):
    handler.path += "?" + handler.rfile.read(int(handler.headers["Content-Length"])).decode()
    handler.do_GET()


def success(data, **more):
    return 200, json.dumps({"status": "success", "data": data, **more}), {}


def error(status, kind, message="It went wrong."):
    return status, json.dumps({"status": "error", "errorType": kind, "error": message}), {}


def configure(cluster, **settings):
    for name, value in settings.items():
        setattr(cluster, name, value)
    cluster.save(update_fields=settings)
