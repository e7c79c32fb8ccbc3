from argparse import Namespace

from gsharectl import output
from gsharectl.client.catalog import Preset
from gsharectl.commands.common import signed_in


def capacity(args: Namespace) -> None:
    catalog = signed_in().catalog
    free = catalog.capacity()
    if args.json:
        output.as_json(free)
        return
    models = {model["id"]: model for model in catalog.models()}
    rows = [
        [
            *(model["gpu_model"], output.memory(model["memory_mib"]), output.money(model["hourly_rate"])),
            *(row["cards"], row["whole_cards_free"], f"{float(row['largest_share_free']):g}"),
        ]
        for row in free["results"]
        if (model := models.get(row["offering"]))
    ]
    output.table(args, free, rows, "MODEL MEMORY PER-HOUR CARDS FREE LARGEST-FREE-SHARE")
    if devices := [[row["name"], row["installed"], row["free"]] for row in free["resources"]]:
        output.write("\n")
        output.table(args, free, devices, "DEVICE INSTALLED FREE")


def presets(args: Namespace) -> None:
    def cells(row: Preset) -> list[object]:
        size = [f"{float(row['cpus']):g}", output.memory(row["memory_mib"])]
        devices = ", ".join(f"{count} × {name}" for name, count in row["resources"].items())
        return [row["name"], *size, devices, output.money(row["hourly_rate"]), "yes" if row["is_default"] else None]

    found = signed_in().catalog.presets()
    output.table(args, found, map(cells, found), "NAME CPUS MEMORY DEVICES PER-HOUR DEFAULT")
