from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    add("login", "account.login", "sign in with a token, from a hidden prompt or stdin", "url")
    logout = add("logout", "account.logout", "revoke and forget the token")
    logout.add_argument("--keep-token", action="store_true", help="only forget it, as it is used elsewhere too")
    add("balance", "account.balance", "show your credits")
