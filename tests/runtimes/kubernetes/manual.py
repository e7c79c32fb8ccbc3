import re
from pathlib import Path

import yaml


def documented_role():
    """The ClusterRole that administrators copy from the manual."""
    page = (Path(__file__).parents[3] / "docs/kubernetes.md").read_text()
    return yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
