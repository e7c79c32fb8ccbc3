from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    volumes = add("volumes", "volumes.list_", "list and manage volumes")
    volumes.set_defaults(all=False)
    add = options.commands_of(volumes, required=False)
    add("list", "volumes.list_", "list your own, your groups' and those shared with you").add_argument(
        "-a", "--all", action="store_true", help="deleted ones too"
    )
    add("show", "volumes.show", "show one, and with whom it is shared", "volume")

    create = add("create", "volumes.create", "make one", "name")
    create.add_argument("--size", type=options.positive, metavar="GIB", required=True, help="its size")
    create.add_argument("--class", dest="storage_class", metavar="CLASS", help="needed if several are offered")
    create.add_argument("--cluster", help="the cluster of that class")
    create.add_argument("--group", help="whose sessions can mount it (default: that of your latest session)")
    create.add_argument("--of-group", action="store_true", help="the group owns it and pays; this takes its admin")
    add("grow", "volumes.grow", "make one larger", "volume").add_argument(
        "--size", type=options.positive, metavar="GIB", required=True, help="its new size"
    )
    add("mount", "volumes.mount", "add one to a paused session", "volume", "session")
    add("unmount", "volumes.unmount", "take one out of a paused session", "volume", "session")

    share = add("share", "volumes.share", "let members of its group mount one", "volume")
    options.whom(share, "its group", required=True)
    share.add_argument("--writable", action="store_true", help="let them change its files")
    share.add_argument("--in-group", metavar="GROUP", help="for a registered volume, the group to share it in")
    unshare = add("unshare", "volumes.unshare", "end all of its shares, or those that you pick", "volume")
    options.whom(unshare, "its group", required=False)

    add("remove", "volumes.remove", "delete one; it can be restored for a while", "volume")
    add("restore", "volumes.restore", "bring a deleted one back", "volume")
    add("erase", "volumes.erase", "erase a deleted one's files now, for good", "volume")
    add("quota", "volumes.quota", "show how much storage you have taken")
    add("classes", "volumes.classes", "list the kinds of storage on offer")
