"""`gshare agent`: runs on a node, without Django, and tells gShare what its sessions use and how its cards are."""
