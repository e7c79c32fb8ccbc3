from dataclasses import dataclass

from django.urls import reverse

from apps.core.wording import counted, listed
from apps.fleet.models import Cluster
from apps.operations.models import Checkup
from apps.operations.overview import concerns, figures, first_steps
from apps.operations.overview.concerns import Concern, Level


@dataclass(frozen=True)
class Overview:
    concerns: list[Concern]
    steps: list[first_steps.Step]
    capacity: list[figures.Capacity]
    use: figures.Use
    checkup: Checkup | None

    @property
    def mood(self) -> str:
        if self.concerns:
            return self.concerns[0].level.name.lower()
        return "request" if self.steps else "well"

    @property
    def headline(self) -> str:
        counts = {level.name.lower(): sum(each.level is level for each in self.concerns) for level in Level}
        counts["step"] = sum(not step.is_done for step in self.steps)
        parts = [counted(n, noun) + (" still to take" if noun == "step" else "") for noun, n in counts.items() if n]
        return listed(parts) if parts else "All is well"


def read() -> Overview:
    clusters, checkup = list(Cluster.objects.registered()), Checkup.objects.first()
    capacity = figures.capacity(clusters)
    found, steps = concerns.find(clusters, checkup), first_steps.still_to_take(capacity)
    if not (clusters or steps):
        path = reverse("admin:fleet_cluster_add")
        found.insert(0, Concern(Level.FAULT, "No cluster is registered", "No session can run.", path))
    return Overview(found, steps, capacity, figures.use(), checkup)
