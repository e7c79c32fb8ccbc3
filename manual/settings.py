from gshare_site.environment import VARIABLES
from manual.markup import table


def variables(topic: str) -> str:
    rows = [
        [f"`{name}`", each.default, each.accepts, each.about] for name, each in VARIABLES.items() if each.topic == topic
    ]
    if not rows:
        raise LookupError(f"No setting has the topic {topic!r}.")
    return table(["Variable", "Default", "Accepts", "Meaning"], rows)
