from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    ssh = add("ssh", "ssh.ssh", "open a shell in a session or a running job", "target")
    ssh.usage = "%(prog)s TARGET [-- SSH-OPTION ... COMMAND ...]"
    ssh.set_defaults(rest=[])
    config = add("ssh-config", "ssh.configure", "let ssh, rsync and VS Code reach sessions as NAME.gshare")
    config.add_argument("--print", action="store_true", help="print the configuration and change nothing")
    config.add_argument("-y", "--yes", action="store_true", help="if you have no key uploaded, upload the default one")
    add("tunnel", "ssh.tunnel", "", "host")
