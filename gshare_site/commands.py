"""The index of `gshare`'s commands. It loads none of them, so that help needs neither settings nor a data folder."""

# These run in a cluster, with no database, so Django is never loaded for them.
PROGRAMS = {
    "agent": "workers.agent.command",
    "device-plugin": "workers.device_plugin.command",
    "operator": "workers.operator.command",
}

BY_PURPOSE = {
    "Run gShare": {
        "up": "Run all of gShare in one process",
        "bootstrap": "Set up or migrate the database",
        "web": "Serve the pages and the API",
        "worker": "Run background tasks",
        "beat": "Send periodic tasks to the workers",
        "await_database": "Wait until the database answers",
    },
    "Check an installation": {
        "doctor": "Find what is wrong, and say how to fix it",
        "check_ledger": "Verify the books",
        "verify_audit_log": "Verify that the audit log is unaltered",
        "reap": "Look for idle sessions now",
    },
    "Back up and restore": {
        "backup": "Write a backup to one file",
        "restore": "Put a backup into an empty database",
        "confirm_restore": "Let a restored gShare act on its clusters again",
        "accept_new_key": "Let gShare start with another secret key",
    },
    "Manage people": {
        "import_users": "Import people from CSV or xlsx",
        "create_token": "Make an API token for a person",
        "changepassword": "Replace a forgotten password",
        "reset_totp": "Remove a lost authenticator app",
        "restore_emergency_admin": "Let the emergency admin back in",
    },
    "Manage clusters": {
        "attach_cluster": "Set a cluster up for gShare, and register it",
        "register_cluster": "Register a cluster that is already set up",
        "register_local_cluster": "Register the cluster that gShare runs in",
        "cluster": "List, check, edit and deregister clusters",
        "node": "List, cordon, drain and delete nodes",
        "node_pool": "Manage pools of nodes",
        "device": "Show and change the health of GPUs and NICs",
    },
    "Monitor and measure": {
        "check_monitoring": "Name the series that Prometheus lacks",
        "monitoring_rules": "Print the recording rules and alerts",
        "replay_trace": "Measure placement on a trace of pods",
    },
    "Run in a cluster": {
        "operator": "Report a cluster's changes as they happen",
        "agent": "Report a node's usage and the health of its cards",
        "device-plugin": "Offer a node's healthy NICs to the kubelet",
    },
}


def overview() -> str:
    width = max(len(name) for summaries in BY_PURPOSE.values() for name in summaries)
    lines = ["usage: gshare COMMAND [ARGUMENT ...]"]
    for purpose, summaries in BY_PURPOSE.items():
        lines += ["", f"{purpose}:", *(f"  {name:{width}}  {summary}" for name, summary in summaries.items())]
    lines += [
        "",
        "`gshare COMMAND --help` explains a command, and `gshare --version` prints the version.",
        "Django's own commands run too. `gshare help --commands` names them.",
    ]
    return "".join(f"{line}\n" for line in lines)
