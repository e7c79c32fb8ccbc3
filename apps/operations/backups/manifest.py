"""A backup's first record."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from apps.operations.backups.archive import Record
from apps.operations.backups.schema import Migrations


@dataclass(frozen=True)
class Manifest:
    made_at: datetime
    migrations: Migrations
    secret_key: str = field(repr=False)

    @classmethod
    def of(cls, record: Record) -> Self:
        migrations = frozenset((app, name) for app, name in record["migrations"])
        return cls(datetime.fromisoformat(record["made_at"]), migrations, record["secret_key"])

    def to_record(self) -> Record:
        return {
            "made_at": self.made_at.isoformat(),
            "migrations": sorted(self.migrations),
            "secret_key": self.secret_key,
        }
