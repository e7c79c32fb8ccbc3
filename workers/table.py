"""Every background task, declared once. Beat's schedule and the manual's table of sweeps follow from this.

Steps are named by their paths under `apps`, so that the settings can read the table before any model is loaded.
"""

from enum import Enum, auto


class Overlap(Enum):
    """What happens to a run while another, for the same ids, is under way."""

    DROPPED = auto()  # Its sweep finds the work again. This keeps a slow cluster from filling every worker.
    REPEATED = auto()  # It runs again afterwards, since the other may have read too early.
    ALLOWED = auto()


class Task:
    """Each step is given the ids of the nudge, is safe to run twice, and runs even if the one before it failed.

    A sweep also runs `every` so many seconds. Until a restore is confirmed, a task runs only if it is marked
    `while_suspended`, and then it must not start, stop, bill or delete anyone's work.
    """

    def __init__(
        self,
        *steps: str,
        every: int = 0,
        does: str = "",
        overlap: Overlap = Overlap.DROPPED,
        while_suspended: bool = False,
    ) -> None:
        self.steps = [f"apps.{step}" for step in steps]
        self.every, self.does, self.overlap, self.while_suspended = every, does, overlap, while_suspended


TASKS = {
    # Nudged with the id of a row.
    "add_relay": Task("sessions.services.relays.add"),
    "advance_jobs": Task("sessions.services.jobs.advance", overlap=Overlap.ALLOWED),
    "carry_job_files": Task("sessions.projects.services.carrying.carry", overlap=Overlap.ALLOWED),
    "check_backends": Task("monitoring.tenants.services.health.check", while_suspended=True),
    "check_cluster_health": Task("health.services.sweep.sweep"),
    "check_parking": Task("sessions.parking.services.self_tests.check"),
    "check_job_cache": Task("sessions.projects.services.carrying.check"),
    "check_route": Task("clusters.services.cluster_reports.check_route"),
    "clean_up_cluster": Task("clusters.services.deregistration.clean_up"),
    "collect_output": Task("sessions.services.job_output.collect"),
    "deliver_handouts": Task("sessions.session_templates.services.delivery.deliver_due", overlap=Overlap.ALLOWED),
    "discover_storage": Task("fleet.services.inventory.discover_storage"),
    "expand_volume": Task("storage.services.upkeep.expand"),
    "expand_workspace": Task("sessions.workspaces.services.growth.expand"),
    "fetch_starter_files": Task("sessions.session_templates.services.handouts.fetch"),
    "follow_parking": Task("sessions.parking.services.follow.follow", overlap=Overlap.REPEATED),
    "follow_setups": Task("sessions.session_templates.services.setups.follow_all"),
    "keep_network_policies": Task("sessions.services.network_policies.keep"),
    "locate_volume": Task("storage.services.upkeep.locate"),
    "locate_workspace": Task("sessions.workspaces.services.workspaces.locate"),
    "measure_disks": Task("sessions.workspaces.services.measuring.measure"),
    "poll_cluster": Task("clusters.services.cluster_reports.poll", while_suspended=True),
    "probe_cluster": Task("fleet.services.clusters.probe", while_suspended=True),
    "pull_images": Task("clusters.services.image_pulls.pull"),
    "purge_volume": Task("storage.services.upkeep.purge"),
    "purge_workspace": Task("sessions.workspaces.services.workspaces.purge"),
    "push_cordon": Task("fleet.services.nodes.push_cordon"),
    "push_fences": Task("fleet.services.nodes.push_fences"),
    "read_results": Task("sessions.services.job_results.read", overlap=Overlap.REPEATED),
    "reconcile_run": Task("sessions.services.reconcile.reconcile", overlap=Overlap.REPEATED),
    "remove_stray": Task("clusters.services.cluster_reports.remove_stray"),
    "renew_certificate_copy": Task("clusters.services.certificates.renew_copy"),
    "renew_time_limit": Task("sessions.services.time_limits.renew"),
    "send_email": Task("notifications.services.mail.send_due", while_suspended=True),
    "send_invitation": Task("people.services.outbox.send_due", while_suspended=True),
    "send_webhooks": Task("notifications.services.webhook_outbox.send_due", while_suspended=True),
    "start_class": Task("sessions.lessons.services.starts.work_through"),
    "sweep_cluster": Task("sessions.idle.services.sweep.sweep_and_record"),
    "sync_metric_access": Task("monitoring.delivery.services.resources.sync"),
    "take_submission": Task("sessions.collecting.services.taking.take_next", overlap=Overlap.ALLOWED),
    "test_parking": Task("sessions.parking.services.self_tests.test"),
    "tidy_file_servers": Task("sessions.workspaces.services.file_servers.tidy"),
    # Sweeps, which finish whatever a lost nudge left. All their timers are rows in the database.
    "watch_changes": Task(
        "clusters.services.cluster_reports.nudge_changing_runs",
        "sessions.parking.services.follow.nudge_changing",
        "sessions.services.jobs.nudge_stalled",
        "sessions.services.yielding.carry_out_due",
        "sessions.services.billing.tick_overdue",
        "clusters.services.maintenance.advance_drains",
        every=1,
        overlap=Overlap.ALLOWED,
        does="Looks up runs that are changing, judges finished jobs, and carries out stops and drains.",
    ),
    "deliver_metrics": Task(
        "monitoring.delivery.services.delivery.start_due",
        every=2,
        does="Starts a thread for each group with a delivery of metrics that is due.",
    ),
    "watch_templates": Task(
        "sessions.session_templates.services.handouts.nudge_due",
        "sessions.session_templates.services.delivery.nudge_due",
        "sessions.session_templates.services.setups.nudge_due",
        every=2,
        does="Fetches templates' starter files, takes them to the sessions that run, and follows setup commands.",
    ),
    "release_jobs": Task(
        "sessions.projects.services.setups.tend",
        "sessions.services.held_jobs.release_due",
        "sessions.services.job_results.nudge_due",
        every=5,
        overlap=Overlap.ALLOWED,
        does="Begins and judges setups, queues the jobs whose wait is over and each sweep's next jobs, and has "
        "results read. A job's end nudges it too.",
    ),
    "watch_job_files": Task(
        "sessions.projects.services.carrying.nudge_due",
        every=5,
        does="Copies projects, setups and inputs to the nodes of starting jobs, and takes outputs home.",
    ),
    "watch_collections": Task(
        "sessions.collecting.services.collections.sweep",
        "sessions.collecting.services.taking.nudge_due",
        every=5,
        does="Reminds students of collections, begins those that are due, and has their folders read.",
    ),
    "list_metric_access": Task(
        "monitoring.delivery.services.resources.nudge_syncs",
        every=5,
        does="Takes in each cluster's `MetricAccess` resources, and writes their status.",
    ),
    "keep_parking": Task(
        "sessions.parking.services.self_tests.nudge_due",
        every=5,
        does="Asks each minute how nodes are set up for parking, and runs the self-tests that are due.",
    ),
    "poll_clusters": Task(
        "clusters.services.cluster_reports.nudge_polls",
        every=15,
        while_suspended=True,
        does="Takes in each cluster's report, removes stray pods and pushes cordons.",
    ),
    "bill": Task(
        "sessions.services.billing.tick_all",
        every=15,
        does="Tops up holds, posts what is due, and announces stops.",
    ),
    "watch_credits": Task(
        "credits.services.returns.sweep",  # In this order: a return can pay for a refill, and that end a low balance.
        "credits.services.refills.run_due",
        "reports.services.budgets.count_due",
        "reports.services.low_balance.announce_all",
        every=15,
        does="Returns former members' credit, pays refills, counts budgets and announces low balances.",
    ),
    "place_queued": Task(
        "sessions.services.queue.place_queued",
        every=15,
        overlap=Overlap.ALLOWED,
        does="Makes a pass over the queue. Freed hardware nudges it too.",
    ),
    "keep_bookings": Task(
        "sessions.bookings.services.sweep.cancel_orphans",
        "sessions.bookings.services.moves.mend_all",
        "sessions.bookings.services.sweep.advance_all",
        "sessions.bookings.services.warnings.review_all",
        every=15,
        does="Moves bookings off failed cards, opens, charges and ends them, and warns the work in their way.",
    ),
    "keep_lessons": Task(
        "sessions.lessons.services.starts.begin_due_lessons",
        "sessions.lessons.services.starts.nudge_unfinished",
        "sessions.lessons.services.pauses.carry_out_due",
        "sessions.lessons.services.pauses.wind_up_lessons",
        "sessions.lessons.services.upkeep.release_deserted",
        every=15,
        does="Starts students' sessions ahead of a lesson, and pauses them if they do not come or it is over.",
    ),
    "check_health": Task(
        "health.services.sweep.nudge_sweeps",
        every=15,
        does="Reads Xids, fences failed devices, moves their sessions, and returns those that have recovered.",
    ),
    "add_relays": Task(
        "sessions.services.relays.nudge_lacking",
        every=15,
        does="Gives a relay to each run that began before there was a gateway.",
    ),
    "watch_backends": Task(
        "monitoring.tenants.services.health.nudge_checks",
        every=15,
        while_suspended=True,
        does="Discovers and checks Prometheus replicas, and ends the binding of a namespace that was made anew.",
    ),
    "seal_audit_log": Task(
        "audit.services.sealing.seal_new_entries",
        every=15,
        while_suspended=True,
        does="Seals the audit log's new entries.",
    ),
    "nudge_emails": Task(
        "notifications.services.mail.nudge_due",
        every=15,
        while_suspended=True,
        does="Has one worker send the email that is due.",
    ),
    "nudge_webhooks": Task(
        "notifications.services.webhook_outbox.nudge_due", every=15, while_suspended=True, does="Retries webhooks."
    ),
    "send_invitations": Task(
        "people.services.outbox.send_due", every=15, while_suspended=True, does="Mails the invitations that are due."
    ),
    "reap": Task(
        "sessions.idle.services.sweep.nudge_sweeps",
        every=30,
        does="Measures each cluster's sessions, and warns, parks and pauses the idle ones.",
    ),
    "watch_parked": Task(
        "sessions.parking.services.follow.nudge_resting",
        every=30,
        does="Asks parked sessions whether a cell waits, and lowers the memory limits of those that are back.",
    ),
    "collect_outputs": Task(
        "sessions.services.job_output.nudge_collections", every=30, does="Copies what running jobs have printed."
    ),
    "watch_disks": Task(
        "sessions.workspaces.services.measuring.nudge_measurements",
        "sessions.workspaces.services.growth.nudge_unfinished",
        "sessions.workspaces.services.data_folder.watch",
        "sessions.workspaces.services.file_servers.nudge_tidying",
        every=30,
        does="Measures disks, warns of full ones, the data folder's included, grows workspaces, and removes "
        "file servers that have ended.",
    ),
    "end_memberships": Task(
        "people.services.expiry.sweep", every=60, does="Warns of and ends memberships that have a last day."
    ),
    "end_terms": Task(
        "people.services.terms.sweep",
        every=60,
        does="Reminds of the end of a term, archives its group, and ends and erases what that had.",
    ),
    "keep_storage": Task(
        "fleet.services.inventory.nudge_storage_discoveries",
        "storage.services.upkeep.nudge_unfinished",
        "storage.services.rent.charge_due",
        "storage.services.sharing.forget_former_members",
        "sessions.services.jobs.fail_those_without_volumes",
        "sessions.workspaces.services.expiry.sweep",
        every=60,
        does="Lists storage classes, grows and erases volumes, charges rent, drops former members' shares, "
        "fails waiting jobs that have lost a volume, and expires paused sessions.",
    ),
    "keep_images": Task(
        "clusters.services.image_pulls.nudge_pulls",
        every=60,
        does="Has nodes pull the catalogue's images ahead of need.",
    ),
    "fold_usage": Task(
        "sessions.usage.services.history.fold_old_readings", every=60, does="Folds readings into each run's history."
    ),
    "watch_ledger": Task(
        "monitoring.services.ledger_checks.check_if_due",
        every=60,
        while_suspended=True,
        does="Checks the books once an hour, for `/metrics`.",
    ),
    "tidy": Task(
        "sessions.workspaces.services.workspaces.nudge_purges",
        "sessions.workspaces.services.workspaces.nudge_stranded",
        "clusters.services.deregistration.nudge_clean_ups",
        "sessions.services.network_policies.nudge_all",
        "clusters.services.certificates.nudge_all",
        "monitoring.tenants.services.tokens.revoke_orphans",
        "monitoring.delivery.services.accesses.forget_retired_clusters",
        "sessions.idle.services.sweep.forget_ended_runs",
        "sessions.services.redaction.forget_former_values",
        "sessions.services.sharing.forget_former_members",
        every=60,
        does="Deletes expired workspaces, cleans up after deregistered clusters and ended runs, rewrites network "
        "policies, renews gateways' copies of certificates, revokes former admins' metrics tokens, and ends "
        "former members' shares of sessions.",
    ),
    "prune_job_files": Task(
        "sessions.projects.services.pruning.prune", every=60, does="Erases what jobs' caches no longer need to hold."
    ),
    "tidy_classes": Task(
        "sessions.bookings.services.seating.follow_workspaces",
        "sessions.lessons.services.upkeep.forget_the_past",
        every=300,
        does="Moves a class's booked seats to its people's workspaces, and deletes old hands, messages and starts.",
    ),
    "forget_projects": Task(
        "sessions.projects.services.projects.forget_unused", every=3600, does="Deletes projects that nobody uses."
    ),
    "erase_collections": Task(
        "sessions.collecting.services.collections.erase_expired",
        every=60,
        does="Erases collected work that was deleted, or has been kept for its time.",
    ),
    "run_doctor": Task(
        "operations.services.checkups.run",
        every=600,
        while_suspended=True,
        does="Makes doctor's checks, for the admin's overview.",
    ),
    "apply_retention": Task(
        "operations.services.retention.sweep", every=120, does="Deletes whatever has been kept for its time."
    ),
}

BEAT_SCHEDULE = {
    # A sweep that waited long is dropped, so that a worker does not come back to a backlog of them.
    name: {"task": name, "schedule": task.every, "options": {"expires": max(2 * task.every, 30)}}
    for name, task in TASKS.items()
    if task.every
}
