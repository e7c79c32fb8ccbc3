import os
from typing import Any, TypedDict, cast

from gsharectl.client.lookup import Ref
from gsharectl.client.projects import Projects
from gsharectl.client.sessions import Session, Sessions
from gsharectl.client.subject import Subject


class Template(TypedDict):
    id: str
    name: str
    description: str
    group: str
    owner: str | None
    link: str
    gpu: dict[str, Any] | None
    hourly_rate: str
    staff_may_enter: bool
    staff_may_collect: bool


class Handout(TypedDict):
    edition: int
    files: dict[str, int]
    problem: str


class Templates(Subject[Template]):
    path, prefix, noun = "/templates", "tpl", "template"

    def list(self) -> list[Template]:
        """List your own and your groups'."""
        return self._rows()

    def start(self, template: Ref, *, staff_may_enter: bool = False, staff_may_collect: bool = False) -> Session:
        """Make, restore or resume your one session from it. The first time, accept each term that it asks for."""
        terms = {"staff_may_enter": staff_may_enter, "staff_may_collect": staff_may_collect}
        return Sessions(self._api).get(self._api.post(f"{self._path_of(template)}/open", terms)["session"])

    def hand_out(self, template: Ref, folder: str | os.PathLike[str]) -> Handout:
        """Make a folder, less what is ignored, its starter files, in place of those that it has."""
        path = f"{self._path_of(template)}/files"
        return cast(Handout, self._api.put(path, {"project": Projects(self._api).send(folder)["id"]}))
