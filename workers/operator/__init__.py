"""`gshare operator`: runs in a cluster, without Django, and tells gShare of changes as they happen."""
