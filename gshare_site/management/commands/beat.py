from typing import Any

from gshare_site import beat
from gshare_site.management.base import BrokerCommand


class Command(BrokerCommand):
    help = "Send the sweeps to the workers as they fall due. One is enough."

    def handle(self, *args: Any, **options: Any) -> None:
        beat.run()
