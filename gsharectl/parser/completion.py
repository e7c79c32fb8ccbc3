from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    completion = add("completion", "completion.script", "print the code with which a shell completes these commands")
    completion.add_argument("shell", metavar="SHELL", choices=["bash", "zsh", "fish"], help="your shell")
