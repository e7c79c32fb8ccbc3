from gsharectl.parser import options
from gsharectl.parser.options import Add

_TIME = "as in 2030-03-12T10:00, on the organization's clock unless it has an offset"


def declare(add: Add) -> None:
    book = add("book", "bookings.create", "book cards ahead")
    book.add_argument("--from", dest="starts_at", metavar="TIME", required=True, help=_TIME)
    book.add_argument(
        "--to", dest="ends_at", metavar="TIME", required=True, help="the same, or only 12:00 for that day"
    )
    book.add_argument(
        "--gpu",
        type=options.gpu,
        metavar="AMOUNT",
        required=True,
        help="for each seat: a share (1/4) or whole cards (2)",
    )
    book.add_argument("--model", help="a GPU model, or a word of one (a100); needed if there are several")
    book.add_argument("--preset", help="CPUs and memory for each seat: a name or an id")
    book.add_argument("--seats", type=options.positive, metavar="COUNT", help="how many sessions of that size")
    book.add_argument("--name", help="what the calendar calls it")
    book.add_argument("--group", help="book for everyone in this group (default: for you, in your default group)")
    book.add_argument("--only-me", action="store_true", help="with --group: book in it, but only for yourself")
    book.add_argument("--cluster", help="a name or an id")
    book.add_argument("--session", help="book where this session of yours can run")
    book.add_argument("--weeks", type=options.positive, metavar="COUNT", help="repeat it weekly, this often in all")
    book.add_argument("--skip", action="append", metavar="DAY", help="a day to leave out; repeat for several")

    bookings = add("bookings", "bookings.list_", "list and manage bookings")
    bookings.set_defaults(all=False)
    add = options.commands_of(bookings, required=False)
    add("list", "bookings.list_", "list those that are coming up").add_argument(
        "-a", "--all", action="store_true", help="ended ones too"
    )
    free = add("free", "bookings.free", "show what can be booked, and when")
    free.add_argument("--from", dest="starts_at", metavar="TIME", help=f"{_TIME} (default: now)")
    free.add_argument("--days", type=options.positive, default=7, metavar="COUNT", help="how many (default: 7)")
    free.add_argument("--model", help="a GPU model, or a word of one")
    free.add_argument("--group", help="the group that you would book in")
    cancel = add("cancel", "bookings.cancel", "give one's cards back")
    cancel.add_argument("booking", metavar="BOOKING", help="an id, or the name of one of yours for its next week")
    cancel.add_argument("--following", action="store_true", help="its later weeks too")
    add("feed", "bookings.feed", "make a new address for your calendar program").add_argument(
        "--off", action="store_true", help="turn the feed off instead"
    )
