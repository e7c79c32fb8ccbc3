"""The Django project: settings, routes, servers and the `gshare` command."""
