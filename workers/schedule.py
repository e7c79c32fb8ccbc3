"""The sweeps that finish whatever a lost message left. All their timers are rows in the database."""

_PERIOD_SECONDS = {
    "watch_changes": 1,
    "deliver_metrics": 2,
    "list_metric_access": 5,
    "poll_clusters": 15,
    "bill": 15,
    "watch_credits": 15,
    "place_queued": 15,
    "watch_backends": 15,
    "check_health": 15,
    "nudge_emails": 15,
    "nudge_webhooks": 15,
    "send_invitations": 15,
    "seal_audit_log": 15,
    "reap": 30,
    "collect_outputs": 30,
    "watch_disks": 30,
    "tidy": 60,
    "keep_storage": 60,
    "end_memberships": 60,
    "fold_usage": 60,
    "watch_ledger": 60,
    "apply_retention": 120,
}

BEAT_SCHEDULE = {
    # A sweep that waited long is dropped, so that a worker does not come back to a backlog of them.
    task: {"task": task, "schedule": seconds, "options": {"expires": max(2 * seconds, 30)}}
    for task, seconds in _PERIOD_SECONDS.items()
}
