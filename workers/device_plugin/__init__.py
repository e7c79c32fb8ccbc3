"""`gshare device-plugin`: runs on a node, without Django, and offers its healthy NICs to the kubelet."""
