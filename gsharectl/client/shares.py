from collections.abc import Sequence
from typing import TypedDict, cast

from gsharectl.client import lookup
from gsharectl.client.lookup import Ref
from gsharectl.client.subject import Subject, given, several
from gsharectl.errors import Exit, Failure


class SessionShare(TypedDict):
    id: str
    session: str
    session_name: str
    owner_email: str
    port: int | None
    email: str | None
    url: str | None
    expires_at: str


class Visitor(TypedDict):
    email: str
    kind: str
    port: int | None
    entered_at: str


class Shares(Subject[SessionShare]):
    """Letting others into a session or a running job."""

    path, prefix, noun = "/session-shares", "shr", "share"

    def add(
        self,
        target: Ref,
        *,
        port: int | None = None,
        whole_session: bool = False,
        emails: Sequence[str] | None = None,
        whole_group: bool = False,
        hours: int | None = None,
        until: str | None = None,
    ) -> list[SessionShare]:
        """Share a `port`, or the `whole_session` with your files and variables, with `emails` or the `whole_group`."""
        body = given(port=port, emails=several(emails) or None, hours=hours, expires_at=until)
        body |= {"whole_session": whole_session, "whole_group": whole_group}
        return cast(list[SessionShare], self._api.post(f"/sessions/{self.session_of(target)}/share", body)["results"])

    def remove(
        self, target: Ref, *, port: int | None = None, emails: Sequence[str] | None = None, whole_group: bool = False
    ) -> list[SessionShare]:
        """End one share, all of a session's, or those that you pick. It gives those that it ended."""
        is_share = lookup.as_id(self.prefix, lookup.id_or_name(target))
        shares = [row for row in ([self.get(target)] if is_share else self.list(target)) if port in (None, row["port"])]
        return [self._remove(row) for row in lookup.shares_with(shares, emails, whole_group, see="shares")]

    def visits(self, target: Ref, *, now: bool = False) -> list[Visitor]:
        """List who else has entered it or, with `now`, who is in it."""
        path = f"/sessions/{self.session_of(target)}"
        rows = self._api.get(f"{path}/visitors")["results"] if now else self._api.rows(f"{path}/visits")
        return cast(list[Visitor], [*rows])

    def session_of(self, target: Ref) -> str:
        """Give the id of the session whose shares these are: a job's are those of its session."""
        text = lookup.id_or_name(target)
        if session_id := lookup.as_id("ses", text):
            return session_id
        row = lookup.own_to_enter(self._api, text)
        return str(row["session"] if lookup.is_job(row) else row["id"])

    def list(self, target: Ref | None = None) -> list[SessionShare]:
        """List one session's, or all that you share and all that is shared with you."""
        if target is not None:
            return self._rows(session=self.session_of(target))
        return self._rows(owner=self._api.me["id"]) + self._rows(with_me="true")

    def _called(self, name: str) -> SessionShare:
        raise Failure(Exit.NOT_FOUND, f"{name!r} is not the id of a share. See `gsharectl shares`.")
