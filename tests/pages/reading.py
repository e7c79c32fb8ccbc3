"""Reading a page as a person and their browser would."""

from collections import Counter
from html.parser import HTMLParser

from django.db import connection
from django.test.utils import CaptureQueriesContext

MARKUP = '<marquee title="x">R&D</marquee>'


class Page(HTMLParser):
    def __init__(self, response, status=200):
        super().__init__()
        assert response.status_code == status, f"{response.request['PATH_INFO']} answered {response.status_code}"
        self.elements = []
        self._pieces = []
        self.feed(response.text)
        self.text = " ".join("".join(self._pieces).split())

    def __contains__(self, words):
        return words in self.text

    def __repr__(self):
        return self.text

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag not in ("a", "code", "strong", "time"):
            self._pieces.append(" ")

    def handle_data(self, data):
        self._pieces.append(data)

    def values_of(self, attribute):
        return [attrs[attribute] for _tag, attrs in self.elements if attribute in attrs]

    def flaws(self):
        """What no page of ours may have."""
        ids = Counter(self.values_of("id"))
        described = [name for names in self.values_of("aria-describedby") for name in names.split()]
        flaws = [f"two of #{name}" for name, count in ids.items() if count > 1]
        flaws += [f"no #{name} for a label" for name in [*self.values_of("for"), *described] if name not in ids]
        if self.values_of("method").count("post") != self.values_of("name").count("csrfmiddlewaretoken"):
            flaws.append("a form without its CSRF token")
        for tag, attrs in self.elements:
            if tag == "marquee":
                flaws.append("someone's text as markup")
            if tag == "style" or any(name == "style" or name.startswith(("on", "hx-on")) for name in attrs):
                flaws.append(f"inline code in a <{tag}>")
            if tag in ("script", "link", "img") and not attrs.get("src", attrs.get("href", "")).startswith("/static/"):
                flaws.append(f"a <{tag}> from elsewhere")
        return flaws

    @property
    def answers(self):
        """What its fields would send, untouched."""
        answers, select = {}, None
        for tag, attrs in self.elements:
            if tag == "input" and (attrs["type"] not in ("radio", "checkbox") or "checked" in attrs):
                answers[attrs["name"]] = attrs.get("value", "")
            elif tag == "select":
                select = attrs["name"]
            elif tag == "option" and (select not in answers or "selected" in attrs):
                answers[select] = attrs["value"]
        return answers


def visit(client, path, status=200, **options):
    return Page(client.get(path, **options), status)


def submit(client, path, *, follow=False, **changes):
    """Open the form at `path`, change some answers, and send it."""
    return client.post(path, visit(client, path).answers | changes, follow=follow)


def count_queries(client, path):
    with CaptureQueriesContext(connection) as queries:
        visit(client, path)
    return len(queries)
