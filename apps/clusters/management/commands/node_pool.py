from argparse import ArgumentParser
from typing import Any

from apps.accounts.models import Group, Organization
from apps.audit import services as audit
from apps.core.management.base import VerbCommand
from apps.core.wording import listed
from apps.fleet.management.arguments import find
from apps.fleet.models import NodePool
from apps.sessions.services import pools


class Command(VerbCommand):
    help = "List, create, rededicate and delete node pools. To fill one, see `node assign`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_verb = self.verbs_of(parser)
        add_verb(self.list)
        add_verb(self.delete).add_argument("name", help="the pool's name")
        for each in (add_verb(self.create), add_verb(self.dedicate)):
            each.add_argument("name", help="the pool's name")
            each.add_argument("--group", help="a name or an id")
            each.add_argument("--organization", help="a name or an id")

    def list(self, **options: Any) -> None:
        """Show every pool."""
        rows = NodePool.objects.select_related("group", "organization").prefetch_related("nodes")
        self.table(
            ["NAME", "ID", "FOR", "NODES"],
            [[p, p.pk, p.group or p.organization or "everyone", listed([n.name for n in p.nodes.all()])] for p in rows],
        )

    def create(self, name: str, **options: Any) -> None:
        """Make a pool. With neither a group nor an organization, it is shared."""
        pool = audit.create(NodePool(name=name, **self._tenant(options)), actor=None)
        self.stdout.write(f"Created {pool} as {pool.pk}.")

    def dedicate(self, name: str, **options: Any) -> None:
        """Give a pool to a group or an organization or, with neither, to everyone."""
        plan = pools.change(find(NodePool.objects.all(), name), self._tenant(options), actor=None)
        self.stdout.write("\n".join(["Saved.", *map(str, plan.consequences)]))

    def delete(self, name: str, **options: Any) -> None:
        """Delete an empty pool."""
        audit.delete(find(NodePool.objects.all(), name), actor=None)
        self.stdout.write("Deleted.")

    def _tenant(self, options: dict[str, Any]) -> dict[str, Any]:
        group, organization = options["group"], options["organization"]
        return {
            "group": find(Group.objects.all(), group) if group else None,
            "organization": find(Organization.objects.all(), organization) if organization else None,
        }
