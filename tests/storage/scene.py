from apps.accounts.models import Role
from apps.fleet.models import StorageClass
from apps.storage.models import Volume
from apps.storage.services import sharing, volumes
from tests.support.world import fresh, micros


def error_of(response):
    return response.json()["error"]["code"]


class Scene:
    """A course on `world.cluster`, whose two storage classes are offered for free."""

    def __init__(self, world):
        self.world = world
        self.lead, self.student = world.person("lead", role=Role.GROUP_ADMIN), world.person("student")
        self.sweep()
        StorageClass.objects.update(enabled=True)
        StorageClass.objects.filter(name="shared").update(any_node=True)

    def sweep(self, **passed):
        self.world.outage(**passed)
        self.world.run_task("keep_storage")

    def price(self, credits):
        StorageClass.objects.update(monthly_rate_micros=micros(credits))

    def storage_class(self, name="shared"):
        return StorageClass.objects.get(cluster=self.world.cluster, name=name)

    def personal(self, owner, name="Mine", size_gib=10, on="shared", **options):
        return volumes.create(
            name=name, size_gib=size_gib, storage_class=self.storage_class(on), actor=owner, **options
        )

    def of_group(self, name="Course data", **options):
        return self.personal(self.lead, name, group=self.world.group, personal=False, **options)

    def share(self, volume, *people, writable=False):
        emails = [person.email for person in people]
        return sharing.share(volume, emails=emails, writable=writable, actor=volume.owner or self.lead)[0]

    def register(self, **fields):
        body = {"name": "Images", "cluster": "lab", "groups": [self.world.group.pk], **fields}
        if "claim" not in body:
            body.setdefault("nfs_export", "nfs.example.org:/images")
        return self.world.api(self.world.admin).post("/api/v1/volumes/register", body)

    def registered(self, **fields):
        return Volume.objects.get(pk=self.register(**fields).json()["id"])

    def start(self, user, *chosen, **options):
        return self.world.start(user, volumes=[fresh(volume) for volume in chosen], **options)

    def ask_for(self, user, *chosen, **fields):
        body = {"name": "work", "volumes": [volume.pk for volume in chosen], **fields}
        return self.world.api(user).post("/api/v1/sessions", body)

    def mounted_in(self, session):
        """What its pod was given: each folder, and whether it is read-only."""
        return {mount.folder: mount.read_only for mount in self.world.lab.pod_of(session).spec.volumes}

    def news_for(self, user):
        return list(user.notifications.filter(topic="storage").order_by("pk").values_list("title", flat=True))
