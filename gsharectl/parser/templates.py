from gsharectl.parser import options
from gsharectl.parser.options import Add

_TEMPLATE = "a name or an id"


def declare(add: Add) -> None:
    add = options.commands_of(add("templates", "templates.list_", "list and use templates"), required=False)
    add("list", "templates.list_", "list your own and your groups'")
    start = add("start", "templates.start", "make or resume your session from one")
    start.add_argument("template", metavar="TEMPLATE", help=_TEMPLATE)
    start.add_argument("--staff-may-enter", action="store_true", help="go on although they may")
    start.add_argument("--staff-may-collect", action="store_true", help="go on although they may")
    options.wait(start, "until it is running")
    hand_out = add("hand-out", "templates.hand_out", "make a folder its starter files, in place of those that it has")
    hand_out.add_argument("template", metavar="TEMPLATE", help=_TEMPLATE)
    hand_out.add_argument("folder", metavar="FOLDER", help="on this computer; what git ignores is left out")
