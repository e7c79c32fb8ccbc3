from argparse import ArgumentTypeError

from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    share = add("share", "sharing.share", "let members of its group into a port, or a whole session", "target")
    share.add_argument(
        "--port", type=options.positive, help="without it, they get all of your files and variables there"
    )
    options.whom(share, "the session's group", required=True)
    end = share.add_mutually_exclusive_group()
    end.add_argument(
        "--for", dest="hours", type=_hours, metavar="TIME", help="as in 8h or 7d; by default 1d, at most 30d"
    )
    end.add_argument("--until", type=options.moment, metavar="WHEN", help="as in 2030-03-11T18:00, in your time zone")
    share.add_argument("-y", "--yes", action="store_true", help="share a whole session without being asked")

    shares = add("shares", "sharing.list_", "list what you share, and what is shared with you")
    shares.add_argument("target", metavar="TARGET", nargs="?", help="only the shares of this session of yours")
    unshare = add("unshare", "sharing.unshare", "end all of a session's shares, or those that you pick")
    unshare.add_argument("target", metavar="TARGET", help="a session or a job, or the id of one share")
    unshare.add_argument("--port", type=options.positive, help="only the shares of this port")
    options.whom(unshare, "the session's group", required=False)
    add("visits", "sharing.visits", "list who else has entered a session", "target").add_argument(
        "--now", action="store_true", help="only those who are in it now"
    )


def _hours(text: str) -> int:
    if not (text.endswith(("h", "d")) and text[:-1].isdecimal()):
        raise ArgumentTypeError(f"{text!r} is neither hours (8h) nor days (7d)")
    return options.positive(text[:-1]) * (24 if text.endswith("d") else 1)
