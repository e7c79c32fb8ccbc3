"""The Python client, with a module for each subject. It prints nothing, and reads no terminal."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from gsharectl import credentials
from gsharectl.api import Api

# A subject is imported when it is first used, since every command pays for what is imported here.
if TYPE_CHECKING:
    from gsharectl.client.account import Account
    from gsharectl.client.bookings import Bookings
    from gsharectl.client.catalog import Catalog
    from gsharectl.client.files import Files
    from gsharectl.client.jobs import Jobs
    from gsharectl.client.personal import Images, Keys, Secrets
    from gsharectl.client.projects import Projects
    from gsharectl.client.sessions import Sessions
    from gsharectl.client.shares import Shares
    from gsharectl.client.sweeps import Sweeps
    from gsharectl.client.templates import Templates
    from gsharectl.client.volumes import Volumes


class Client:
    """gShare, as one person. Without `url` and `token`, it signs in as the command line does.

    `remark` is called with each sentence that the command line would print on the side, such as news of a retry.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, remark: Callable[[str], None] | None = None
    ) -> None:
        self.api = Api(*credentials.load(url, token), remark)

    @cached_property
    def sessions(self) -> "Sessions":
        from gsharectl.client.sessions import Sessions

        return Sessions(self.api)

    @cached_property
    def jobs(self) -> "Jobs":
        from gsharectl.client.jobs import Jobs

        return Jobs(self.api)

    @cached_property
    def projects(self) -> "Projects":
        from gsharectl.client.projects import Projects

        return Projects(self.api)

    @cached_property
    def sweeps(self) -> "Sweeps":
        from gsharectl.client.sweeps import Sweeps

        return Sweeps(self.api)

    @cached_property
    def bookings(self) -> "Bookings":
        from gsharectl.client.bookings import Bookings

        return Bookings(self.api)

    @cached_property
    def templates(self) -> "Templates":
        from gsharectl.client.templates import Templates

        return Templates(self.api)

    @cached_property
    def files(self) -> "Files":
        from gsharectl.client.files import Files

        return Files(self.api)

    @cached_property
    def volumes(self) -> "Volumes":
        from gsharectl.client.volumes import Volumes

        return Volumes(self.api)

    @cached_property
    def shares(self) -> "Shares":
        from gsharectl.client.shares import Shares

        return Shares(self.api)

    @cached_property
    def catalog(self) -> "Catalog":
        from gsharectl.client.catalog import Catalog

        return Catalog(self.api)

    @cached_property
    def images(self) -> "Images":
        from gsharectl.client.personal import Images

        return Images(self.api)

    @cached_property
    def keys(self) -> "Keys":
        from gsharectl.client.personal import Keys

        return Keys(self.api)

    @cached_property
    def secrets(self) -> "Secrets":
        from gsharectl.client.personal import Secrets

        return Secrets(self.api)

    @cached_property
    def account(self) -> "Account":
        from gsharectl.client.account import Account

        return Account(self.api)
