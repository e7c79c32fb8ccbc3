from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    poll_seconds: float = 5  # Of sysfs and the exporter.
    registration_seconds: float = 1
    watch_due_seconds: float = 5  # From registering until the kubelet should be watching.
    holders_seconds: float = 5
    repeat_report_seconds: float = 20  # With a slow look for the holders, still under 30 s.
    first_retry_seconds: float = 1
    longest_retry_seconds: float = 15
