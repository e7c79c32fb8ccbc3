from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    keys = options.commands_of(add("keys", "personal.list_keys", "manage your SSH keys"), required=False)
    keys("list", "personal.list_keys", "list them")
    key = keys("add", "personal.add_key", "upload a public key")
    key.add_argument("file", metavar="FILE", nargs="?", help="by default ~/.ssh/id_*.pub; - is stdin")
    key.add_argument("--name", help="by default the key's comment")
    keys("remove", "personal.remove_key", "remove one by name, fingerprint or id", "key")

    secrets = options.commands_of(
        add("secrets", "personal.list_secrets", "manage your sessions' variables"), required=False
    )
    secrets("list", "personal.list_secrets", "list their names")
    secrets("set", "personal.set_secret", "set one, from a hidden prompt or stdin", "name").add_argument(
        "--show-in-logs", action="store_true", help="for a value that is no secret"
    )
    secrets("remove", "personal.remove_secret", "remove one", "name")

    images = options.commands_of(
        add("images", "personal.list_images", "list images and manage your own"), required=False
    )
    images("list", "personal.list_images", "list those that you can use")
    image = images("add", "personal.add_image", "add an image of your own", "name", "reference")
    image.add_argument("--app", action="append", help="an app that it has; repeat for several")
    image.add_argument("--username", help="for the registry; the password comes from a hidden prompt or stdin")
    images("remove", "personal.remove_image", "remove one of your own", "image")
