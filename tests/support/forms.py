"""A form in an open browser tab: it keeps what the page showed, whatever happens meanwhile."""

from html.parser import HTMLParser

from django.urls import reverse


class OpenForm(HTMLParser):
    """The last form on the page that has a field of this name."""

    def __init__(self, client, path, *, having="csrfmiddlewaretoken", response=None):
        super().__init__()
        self.client, self.path, self._having = client, path, having
        self._forms, self._select, self._textarea = [{}], None, None
        self.response = response or client.get(path)
        assert self.response.status_code == 200, f"{path} answered {self.response.status_code}"
        self.feed(self.response.text)
        self.answers = [answers for answers in self._forms if having in answers][-1]

    def handle_starttag(self, tag, attrs):
        attrs, answers = dict(attrs), self._forms[-1]
        name, kind = attrs.get("name"), attrs.get("type")
        if tag == "form":
            self._forms.append({})
        elif tag == "input" and name and kind not in ("submit", "file"):
            is_sent = kind not in ("checkbox", "radio") or "checked" in attrs
            answers.setdefault(name, []).extend([attrs.get("value", "on" if kind == "checkbox" else "")] * is_sent)
        elif tag == "textarea":
            self._textarea, answers[name] = name, [""]
        elif tag == "select":
            self._select, answers[name] = attrs, []
        elif tag == "option" and "multiple" in self._select:
            answers[self._select["name"]] += [attrs["value"]] * ("selected" in attrs)
        elif tag == "option" and ("selected" in attrs or not answers[self._select["name"]]):
            answers[self._select["name"]] = [attrs["value"]]

    def handle_data(self, data):
        if self._textarea:
            self._forms[-1][self._textarea] = [data.removeprefix("\n").replace("\n", "\r\n")]

    def handle_endtag(self, tag):
        self._textarea = None

    def save(self, **changes):
        """Return None if it was saved, and else the form as it came back."""
        response = self.client.post(self.path, self.answers | changes)
        if response.status_code == 302:
            return None
        return OpenForm(self.client, self.path, having=self._having, response=response)


def act(browser, model, action, *ids, **form):
    data = {"action": action, "_selected_action": ids, **form}
    return browser.post(reverse(f"admin:{model}_changelist"), data, follow=True).content.decode()
