import os
import sys
from argparse import Namespace

from gsharectl import output
from gsharectl.api import READ_RETRY_SECONDS
from gsharectl.client import Client, lookup
from gsharectl.commands.common import signed_in
from gsharectl.errors import Exit, Failure
from gsharectl.ssh import config, keys, known_hosts


def ssh(args: Namespace) -> None:
    api = signed_in().api
    host = known_hosts.checked_host(lookup.to_enter(api, args.target)["id"] + config.SUFFIX)
    # With -o and not -F, the person's own configuration still gives their identities.
    options = [f"-o{name}={value}" for name, value in config.options().items()]
    try:
        os.execvp("ssh", ["ssh", *options, host, *args.rest])  # noqa: S606, S607 (whichever ssh the person uses)
    except FileNotFoundError:
        raise Failure(Exit.THIS_COMPUTER, "There is no `ssh` on this computer. Install OpenSSH's client.") from None


def configure(args: Namespace) -> None:
    if args.print:
        text = config.text()
        output.as_json({"text": text}) if args.json else output.write(text)
        return
    client = signed_in()
    has_key = bool(client.keys.list())
    own, including = config.install()
    has_key = has_key or _offer_key(client, is_agreed=args.yes)
    message = f"{including} includes {own}. Reach a running session with `ssh NAME{config.SUFFIX}`."
    output.result(args, {"config": str(own), "included_from": str(including), "has_key": has_key}, message)


def tunnel(args: Namespace) -> None:
    from gsharectl.ssh.tunnel import Tunnel

    host, api = known_hosts.checked_host(args.host), signed_in().api
    path = lookup.host(api, host.removesuffix(config.SUFFIX))
    grant = api.post(f"{path}/ssh", retry_seconds=READ_RETRY_SECONDS)
    connection = Tunnel(grant["url"], grant["ticket"])
    known_hosts.pin(host, connection.host_key)  # ssh reads the file only after the server's first bytes.
    connection.relay(sys.stdin.fileno(), sys.stdout.fileno())


def _offer_key(client: Client, *, is_agreed: bool) -> bool:
    if not (path := keys.default_public_key()):
        output.remark(keys.NONE_FOUND)
        return False
    if not is_agreed and sys.stdin.isatty():
        output.remark(f"You have no key in gShare. Upload {path}? [Y/n]")
        is_agreed = sys.stdin.readline().lower() in ("\n", "y\n", "yes\n")
    if is_agreed:
        client.keys.add(path.read_bytes())
    output.remark(f"Uploaded {path}." if is_agreed else "You have no key in gShare. Run `gsharectl keys add`.")
    return is_agreed
