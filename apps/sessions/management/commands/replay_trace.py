import json
from argparse import ArgumentParser
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from tqdm import tqdm

from apps.core.management.base import ServiceCommand
from apps.scheduling.replay import POLICIES, replay
from apps.scheduling.trace_tables import BadTrace
from apps.scheduling.traces import read_nodes, read_pods


class Command(ServiceCommand):
    help = "Offer a trace's pods to its nodes, and report how much of the GPU placement manages to allocate."
    needs_migrated_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--nodes", type=Path, required=True, metavar="CSV", help="The node list.")
        parser.add_argument("--pods", type=Path, required=True, metavar="CSV", help="The pod list.")
        parser.add_argument("--seed", type=int, default=42, metavar="N", help="Decides the order. Default: 42.")
        parser.add_argument(
            "--policy", type=_policy_name, choices=POLICIES, default="default", help="gShare's own, or a baseline."
        )
        parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")

    def handle(self, *args: Any, nodes: Path, pods: Path, seed: int, policy: str, **options: Any) -> None:
        progress = partial(tqdm, desc="Placing", unit=" pods", file=options.get("stderr"), mininterval=0.5)
        try:
            result = replay(read_nodes(nodes), read_pods(pods), seed=seed, policy=policy, progress=progress)
        except BadTrace as error:
            raise CommandError(str(error)) from None
        if options["json"]:
            figures = {name: round(figure, 3) for name, figure in asdict(result).items()}
            self.stdout.write(json.dumps({"policy": policy, "seed": seed, **figures}))
            return
        self.stdout.write(
            f"Policy {policy}, seed {seed}: {result.arrivals:,} pods arrived, {result.refused:,} did not fit.\n"
            f"GPU allocated at 100% arrived: {result.allocated_percent:.2f}%\n"
            f"GPU allocated at 130% arrived: {result.allocated_percent_at_130:.2f}%\n"
            f"Decisions a second: {result.decisions_per_second:,.0f}"
        )


def _policy_name(typed: str) -> str:
    name = typed.lower().replace("_", "-")
    return "best-fit" if name == "bestfit" else name
