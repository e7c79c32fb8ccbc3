from manual.markup import table
from workers.table import TASKS


def sweeps() -> str:
    rows = [
        [f"`{name}`", f"{task.every} s", task.does, "Yes" if task.while_suspended else ""]
        for name, task in TASKS.items()
        if task.every
    ]
    return table(["Sweep", "Every", "Does", "Runs before a restore is confirmed"], rows)
