from django import forms
from django.http import QueryDict

from apps.core.limits import MAX_COMMAND_BYTES
from apps.sessions.models import Job
from apps.sessions.services import jobs


class JobForm(forms.Form):
    command = forms.CharField(
        widget=forms.Textarea({"rows": 3, "spellcheck": "false"}),
        help_text="Run by sh in the home folder, such as: cd project && python train.py",
    )
    requeue = forms.BooleanField(required=False, label="Begin again after a drain or a node’s fault")

    def clean_command(self) -> str:
        script: str = self.cleaned_data["command"].replace("\r\n", "\n")
        if len(script.encode()) > MAX_COMMAND_BYTES:
            raise forms.ValidationError(f"A command has at most {MAX_COMMAND_BYTES:,} bytes. Put it in a script.")
        return script

    def job(self, name: str = "") -> Job:
        script = self.cleaned_data["command"]
        name = name or jobs.default_name([script])
        return Job(name=name, command=["sh", "-c", script], requeue=self.cleaned_data["requeue"])


class OptionalJobForm(JobForm):
    """Part of the form for a new session. Left empty, the session runs its apps."""

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields["command"].required = False

    @property
    def is_wanted(self) -> bool:
        return bool(self.data.get("command", "").strip())
