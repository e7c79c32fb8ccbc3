"""A person's own keys, variables and images."""

from collections.abc import Sequence
from typing import TypedDict

from gsharectl.client import lookup
from gsharectl.client.lookup import Ref
from gsharectl.client.subject import Subject, given, several
from gsharectl.errors import Exit, Failure
from gsharectl.ssh.keys import checked_public_key


class SshKey(TypedDict):
    id: str
    name: str
    fingerprint: str
    created_at: str


class Variable(TypedDict):
    id: str
    name: str
    hide_in_logs: bool
    updated_at: str


class Image(TypedDict):
    id: str
    name: str
    reference: str
    apps: list[str]
    enabled: bool
    owner: str | None


class Keys(Subject[SshKey]):
    path, prefix, noun = "/ssh-keys", "key", "key"

    def add(self, public_key: str | bytes, *, name: str | None = None) -> SshKey:
        """Upload what a .pub file holds. Anything else is refused before it is sent."""
        data = public_key.encode() if isinstance(public_key, str) else public_key
        return self._create(given(public_key=checked_public_key(data), name=name))

    def remove(self, key: Ref) -> SshKey:
        """Remove one, which you can also name by its fingerprint."""
        return self._remove(self._called(lookup.id_or_name(key)))

    def list(self) -> list[SshKey]:
        """List your SSH keys."""
        return self._rows()


class Secrets(Subject[Variable]):
    path, prefix, noun = "/variables", "var", "secret"

    def set(self, name: str, value: str, *, show_in_logs: bool = False) -> Variable:
        """Set a variable, which sessions and jobs get when they next start."""
        if not value:  # Most likely an unset variable at the caller's, which must not replace a good value.
            raise Failure(Exit.USAGE, "The value is empty. To drop a secret, use `gsharectl secrets remove`.")
        return self._create({"name": name, "value": value, "hide_in_logs": not show_in_logs})

    def remove(self, secret: Ref) -> Variable:
        """Remove one."""
        return self._remove(self._called(lookup.id_or_name(secret)))

    def list(self) -> list[Variable]:
        """List them. A value is never given back."""
        return self._rows()


class Images(Subject[Image]):
    path, prefix, noun = "/images", "img", "image"

    def add(
        self,
        name: str,
        reference: str,
        *,
        apps: Sequence[str] | None = None,
        username: str | None = None,
        password: str | None = None,
    ) -> Image:
        """Add an image of your own, with a login for its registry if it needs one."""
        login = given(registry_username=username, registry_password=password)
        apps = None if apps is None else several(apps)
        return self._create(given(name=name, reference=reference, apps=apps, private=True) | login)

    def remove(self, image: Ref) -> Image:
        """Remove one of your own."""
        own = self._rows(owner=self._api.me["id"])
        return self._remove(lookup.among("image of your own", lookup.id_or_name(image), own))

    def list(self) -> list[Image]:
        """List those that you can use."""
        return [row for row in self._rows() if row["enabled"] and row["owner"] in (None, self._api.me["id"])]
