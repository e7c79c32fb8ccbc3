from datetime import timedelta

from django.utils import timezone

from apps.sessions.idle.models import Watch
from tests.support.fake_cluster import node

HOUR = 3600


class Scene:
    """One card, an idle timeout of an hour, six hours for an unused GPU, and two of "keep running"."""

    def __init__(self, world, owner, feed=None):
        self.world, self.owner, self.feed = world, owner, feed
        world.lab.has_monitor = True
        world.set_nodes(node("node1", cards=1))
        world.limit(idle_timeout_seconds=HOUR, unused_gpu_timeout_seconds=6 * HOUR, max_keep_running_seconds=2 * HOUR)

    def start(self, *, share=0.25, **doing):
        session = self.world.start(self.owner, share=share)
        self.do(session, **doing)
        return session

    def do(self, session, **doing):
        vars(self.world.lab.pod_of(session)).update(doing)

    def sweep(self):
        if self.feed:
            self.feed.catch_up()
        self.world.run_task("reap")

    def pass_time(self, *, every=5, **duration):
        """With a sweep every few minutes, where beat has one every half."""
        until = timezone.now() + timedelta(**duration)
        while timezone.now() < until:
            self.world.clock.shift(min(timedelta(minutes=every), until - timezone.now()))
            self.sweep()
        self.world.run_task("poll_clusters")
        self.world.run_task("bill")
        self.world.settle()

    def verdict(self, session):
        return Watch.objects.running().get(run__session=session).trail.verdict

    def news(self, user=None):
        return [each.title.removeprefix("“work” ") for each in (user or self.owner).notifications.order_by("pk")]
