"""`gshare set_up_server`. It runs as root, so it loads no Django, which would make a data folder of root's."""
