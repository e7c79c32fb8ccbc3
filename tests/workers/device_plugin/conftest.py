from tests.workers.device_plugin.fixtures import exporter, folder, sysfs  # noqa: F401
