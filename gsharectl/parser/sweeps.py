from argparse import ArgumentParser, ArgumentTypeError

from gsharectl.parser import options
from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    results = add("results", "sweeps.results", "print a sweep's settings and results", "sweep")
    results.add_argument("--sort", metavar="NAME", help="by this setting or result, smallest first")
    results.add_argument("--descending", action="store_true", help="with --sort, largest first")
    retry = add("retry", "sweeps.retry", "run a sweep's failed and interrupted jobs again", "sweep")
    retry.add_argument("--cancelled", action="store_true", help="its cancelled jobs as well")
    retry.add_argument("--workdir", metavar="DIR", help="with this folder as it is now, and not as it was sent")
    options.wait(retry, "until the sweep ends")


def shape(run: ArgumentParser) -> None:
    group = run.add_argument_group("a sweep")
    group.add_argument("--array", metavar="INDEXES", help="a job for each GSHARE_ARRAY_INDEX, as in Slurm: 1-12%%4")
    group.add_argument(
        "--grid",
        type=axis,
        action="append",
        metavar="NAME=A,B",
        help="a job for each value of a variable; repeat for every combination of several",
    )
    group.add_argument("--max-parallel", type=options.positive, metavar="N", help="run at most this many at a time")


def axis(text: str) -> tuple[str, list[str]]:
    import csv

    name, _, listed = text.partition("=")
    try:
        values = [value.strip() for value in next(csv.reader([listed], skipinitialspace=True, strict=True))]
    except csv.Error:
        values = []
    if not (name and values and all(values)):
        raise ArgumentTypeError(f'{text!r} is not NAME=A,B with no value empty. One with a comma goes in "quotes"')
    return name.strip(), values
