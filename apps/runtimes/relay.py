"""gShare's end of the relay in each run. `relay_script.py` is the run's."""

from dataclasses import dataclass, field
from importlib import resources
from typing import Self

from apps.runtimes import admissions

PORT = 18880  # In a pod.
APP = 0  # Stands for JupyterLab's port, which only the run knows.
SOURCE = resources.files(__package__).joinpath("relay_script.py").read_text(encoding="utf-8")


@dataclass(frozen=True)
class RelayLock:
    """What a run is told. It can check the gateway's credential, but nothing in it opens the run.

    The countersign shows the gateway that it has reached this run, and not another that has taken over its address.
    """

    digest: str = field(repr=False)
    countersign: str = field(repr=False)

    @classmethod
    def for_credential(cls, credential: str, countersign: str) -> Self:
        return cls(admissions.digest(credential), countersign)
