"""What comes with a job besides its command."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from django.core.exceptions import ValidationError

from apps.sessions.models import Session
from apps.sessions.projects import contents, setup_inputs
from apps.sessions.projects.models import Project
from apps.sessions.projects.setup_inputs import Inputs


@dataclass(frozen=True)
class Shipment:
    project: Project | None = None
    setup: str = ""
    inputs: Inputs | None = None  # The setup's.
    patterns: tuple[str, ...] = ()  # Those of its inputs that its owner named.

    @classmethod
    def of(cls, project: Project | None, setup: str, patterns: Sequence[str], variables: Mapping[str, str]) -> Self:
        """This reads the project, so it comes before any lock."""
        if not setup:
            if patterns:
                raise ValidationError({"setup_inputs": "These are only for a setup."})
            return cls(project)
        listing = project.listing if project else {}

        def read(path: str) -> bytes:
            return b"".join(contents.pieces_of(project, listing[path]["pieces"])) if project else b""

        return cls(project, setup, setup_inputs.find(setup, patterns, listing, variables, read), tuple(patterns))

    def setup_key(self, sized: Session) -> str:
        """Equal for jobs that can share a setup. `sized` is a session as it runs the job."""
        if self.inputs is None:
            return ""
        volumes = sorted(volume.pk for volume in sized.chosen_volumes) if self.inputs.may_read_volumes else []
        where = [sized.owner_id, sized.group_id, sized.cluster_id, sized.image.reference, volumes]
        what = [self.setup, self.project is not None, self.inputs.files, self.inputs.variables]
        return hashlib.sha256(json.dumps([where, what], sort_keys=True).encode()).hexdigest()


NOTHING = Shipment()
