from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    add("list", "sessions.list_", "list your sessions").add_argument(
        "-a", "--all", action="store_true", help="terminated ones too"
    )
    add("show", "sessions.show", "show a session or a job", "target")
    start = add("start", "sessions.start", "start a new session", "name")
    options.size(start)
    options.workspace(start)
    options.wait(start, "until it is running")

    open_ = add("open", "sessions.open_", "open an app or a port in the browser", "target")
    what = open_.add_mutually_exclusive_group()
    what.add_argument("--app", help="one of the session's apps; by default its first")
    what.add_argument("--port", type=options.positive, help="a port that something in it listens on")
    open_.add_argument("--path", help="with --port, the page to open")
    open_.add_argument("--print", action="store_true", help="print the secret link and open nothing")
    address = add("address", "sessions.address", "print the plain address of a session or a port", "target")
    address.add_argument("--port", type=options.positive, help="by default, that of its apps")

    park = add("park", "sessions.park", "free a session's cards, and keep what is in its memory", "session")
    options.wait(park, "until it is parked")
    options.wait(add("pause", "sessions.pause", "stop the bill and keep the files", "session"), "until it is paused")
    resume = add("resume", "sessions.resume", "go on with a parked session, or start a paused one", "session")
    options.size(resume)
    resume.add_argument("--safe-mode", action="store_true", help="have JupyterLab load nothing from the home folder")
    options.wait(resume, "until it is running")
    terminate = add("terminate", "sessions.terminate", "end sessions")
    terminate.add_argument("sessions", metavar="SESSION", nargs="+", help=options.POSITIONAL_HELP["session"])
    options.wait(terminate, "until they have ended")
    add("restore", "sessions.restore", "bring a terminated session back, paused", "session")
    add("disk", "sessions.disk", "show how full a session's disk is, or grow it", "session").add_argument(
        "--grow", type=options.positive, metavar="GIB", help="the workspace's new size"
    )
