from gsharectl.parser.options import Add

_REMOTE = "NAME:PATH, where NAME is a session, a volume, or a job or a sweep for its outputs"


def declare(add: Add) -> None:
    cp = add("cp", "files.cp", "copy files to or from a workspace or a volume, whether or not anything runs")
    cp.add_argument("sources", metavar="SOURCE", nargs="+", help=f"a path on this computer, or {_REMOTE}")
    cp.add_argument("destination", metavar="TARGET", help="the same; a folder is copied into it")
    cp.add_argument("-r", "--recursive", action="store_true", help="copy folders too")

    ls = add("ls", "files.ls", "list the files in a workspace or a volume")
    ls.add_argument("remote", metavar="NAME[:PATH]", help=_REMOTE.removeprefix("NAME:PATH, where "))
    ls.add_argument("-l", "--long", action="store_true", help="with modes, sizes, times and where links lead")
    ls.add_argument("-R", "--recursive", action="store_true", help="also what is in its folders")

    rm = add("rm", "files.rm", "delete files in a workspace or a volume, for good")
    rm.add_argument("remotes", metavar="NAME:PATH", nargs="+", help=_REMOTE.removeprefix("NAME:PATH, where "))
    rm.add_argument("-r", "--recursive", action="store_true", help="delete folders too, with all that is in them")
