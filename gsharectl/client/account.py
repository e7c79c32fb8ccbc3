from typing import TypedDict, cast

from gsharectl.api import Api


class User(TypedDict):
    id: str
    email: str


class UsableCredit(TypedDict):
    group: str | None
    group_name: str | None
    balance: str
    available: str


class OwnWallet(TypedDict):
    balance: str
    held: str
    available: str
    usable: list[UsableCredit]


class Account:
    def __init__(self, api: Api) -> None:
        self._api = api

    def me(self) -> User:
        """Say whose token this is."""
        return cast(User, self._api.me)

    def balance(self) -> OwnWallet:
        """Give your credits, and where you can spend them."""
        return cast(OwnWallet, self._api.get("/wallets/me"))

    def revoke_token(self) -> None:
        """End the token that this client uses, everywhere."""
        self._api.delete(f"/tokens/{self._api.get('/tokens/current')['id']}")
