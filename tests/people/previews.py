"""Using an import's preview as a browser does."""

from django.core.files.uploadedfile import SimpleUploadedFile


def preview(client, scope, text, **fields):
    """Upload a list, and return its preview's address."""
    form = {"file": SimpleUploadedFile("list.csv", text.encode()), **fields}
    return client.post(f"/manage/{scope.pk}/people/import/", form)["Location"]


def choose(client, url, *, update=True, **changes):
    """Send the form as it is shown, with these changes, by “Update the preview” or else by “Import”."""
    shown = {field.name: field.value() or "" for field in client.get(url).context["form"]}
    return client.post(url, shown | {"reading": "1"} | ({"update": "1"} if update else {}) | changes, follow=True)
