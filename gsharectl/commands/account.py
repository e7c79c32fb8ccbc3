import os
from argparse import Namespace

from gsharectl import credentials, output
from gsharectl.api import Api


def login(args: Namespace) -> None:
    url = credentials.checked_url(args.url)
    if url.startswith("http:") and not credentials.is_loopback(url):
        output.remark("This address is not HTTPS, so anyone on the way can read your token.")
    token = credentials.checked_token(credentials.read_secret(f"Token (from the Tokens page of {url})"))
    user = Api(url, token).me
    credentials.save(url, token)
    output.result(args, {"url": url, "user": user}, f"Signed in to {url} as {user['email']}.")
    _mention_environment()


def logout(args: Namespace) -> None:
    credentials.path().unlink(missing_ok=True)
    output.result(args, {}, "Signed out. The token itself is valid until you revoke it on the Tokens page.")
    _mention_environment()


def balance(args: Namespace) -> None:
    wallet = Api.signed_in().get("/wallets/me")
    row = [output.money(wallet[field]) for field in ("available", "held", "balance")]
    output.table(args, wallet, [row], "AVAILABLE HELD BALANCE")
    if len(wallet["usable"]) > 1 and not args.json:
        places = (
            f"{output.money(each['available'])} in {each['group_name'] or 'any group'}" for each in wallet["usable"]
        )
        output.remark(f"A group's credit pays only for work in it. You can spend {', '.join(places)}.")


def _mention_environment() -> None:
    if os.environ.get("GSHARE_TOKEN"):
        output.remark("GSHARE_TOKEN is set, and is used for as long as it is.")
