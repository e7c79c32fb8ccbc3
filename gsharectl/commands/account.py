import os
from argparse import Namespace

from gsharectl import credentials, output
from gsharectl.client import Client
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure


def login(args: Namespace) -> None:
    url = credentials.checked_url(args.url)
    if url.startswith("http:") and not credentials.is_loopback(url):
        output.remark("This address is not HTTPS, so anyone on the way can read your token.")
    token = credentials.checked_token(credentials.read_secret(f"Token (from the Tokens page of {url})"))
    user = Client(url, token, remark=output.remark).account.me()
    credentials.save(url, token)
    output.result(args, {"url": url, "user": user}, f"Signed in to {url} as {user['email']}.")
    _mention_environment()


def logout(args: Namespace) -> None:
    stored = credentials.stored()
    credentials.path().unlink(missing_ok=True)
    if stored and not args.keep_token:
        _revoke(*stored)
    fate = "is valid until you revoke it on the Tokens page" if args.keep_token else "no longer works anywhere"
    output.result(args, {}, f"Signed out. The token {fate}." if stored else "You were not signed in.")
    _mention_environment()


def balance(args: Namespace) -> None:
    wallet = signed_in().account.balance()
    row = [output.money(amount) for amount in (wallet["available"], wallet["held"], wallet["balance"])]
    output.table(args, wallet, [row], "AVAILABLE HELD BALANCE")
    if len(wallet["usable"]) > 1 and not args.json:
        places = (
            f"{output.money(each['available'])} in {each['group_name'] or 'any group'}" for each in wallet["usable"]
        )
        output.remark(f"A group's credit pays only for work in it. You can spend {', '.join(places)}.")


def _revoke(url: str, token: str) -> None:
    try:
        Client(url, token, remark=output.remark).account.revoke_token()
    except Failure as failure:
        if failure.status != Exit.NOT_SIGNED_IN:  # Otherwise it has ended already.
            message = f"The token is forgotten here, but not revoked: do that on the Tokens page. {failure}"
            raise Failure(failure.status, message) from None


def _mention_environment() -> None:
    if os.environ.get("GSHARE_TOKEN"):
        output.remark("GSHARE_TOKEN is set, and is used for as long as it is.")
