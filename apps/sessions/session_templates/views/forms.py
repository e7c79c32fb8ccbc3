from collections.abc import Mapping, Sequence
from typing import Any, cast

from django import forms
from django.core.files.uploadedfile import UploadedFile

from apps.accounts import workplaces
from apps.accounts.models import Group, User
from apps.core.limits import (
    MAX_JOB_VARIABLES_BYTES,
    MAX_NAME_LENGTH,
    MAX_NOTE_LENGTH,
    MAX_PATH_LENGTH,
    MAX_WORKSPACE_GIB,
)
from apps.personal.variable_names import objection_to
from apps.sessions.models import Session
from apps.sessions.orders import Size
from apps.sessions.session_templates import drafts
from apps.sessions.session_templates.limits import MAX_GIT_URL_LENGTH, MAX_SETUP_LENGTH, MAX_UPLOAD_BYTES
from apps.sessions.session_templates.models import SessionTemplate
from apps.sessions.session_templates.starter_files import Bundle, tidied
from apps.sessions.views.order_form import ImageField, ResizeForm, size_answers
from apps.storage import access
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume
from gsharectl.transfer.entries import joined

_CODE = {"rows": 4, "spellcheck": "false"}
_QUOTES = ("'", '"')


class VariablesField(forms.CharField):
    """Lines of NAME=value, as they are pasted from a shell or an env file."""

    def clean(self, value: Any) -> dict[str, str]:
        variables = {}
        for number, line in enumerate(super().clean(value).removeprefix("\ufeff").split("\n"), 1):
            if (line := line.strip()) and not line.startswith("#"):
                name, equals, text = line.removeprefix("export ").partition("=")
                if objection := objection_to(name.strip()) if equals else "Write NAME=value.":
                    raise forms.ValidationError(f"Line {number}: {objection}")
                variables[name.strip()] = text[1:-1] if _is_quoted(text := text.strip()) else text
        return variables

    @staticmethod
    def spell(variables: Mapping[str, str]) -> str:
        def guarded(text: str) -> str:
            return f'"{text}"' if _is_quoted(text) or text != text.strip() else text

        return "\n".join(f"{name}={guarded(text)}" for name, text in variables.items())


def _is_quoted(text: str) -> bool:
    return len(text) > 1 and text[0] in _QUOTES and text[0] == text[-1]


class VolumeChoices(forms.ModelMultipleChoiceField[Volume]):
    widget = forms.CheckboxSelectMultiple


class TemplateForm(ResizeForm):
    name = forms.CharField(max_length=MAX_NAME_LENGTH, help_text="Each session from it gets this name.")
    description = forms.CharField(max_length=MAX_NOTE_LENGTH, required=False, help_text="Shown to whoever opens it.")
    group = forms.ChoiceField(help_text="Its sessions belong to this group.")
    workspace_gib = forms.IntegerField(
        label="Workspace (GiB)", help_text="Each session's home folder.", min_value=1, max_value=MAX_WORKSPACE_GIB
    )
    volumes = VolumeChoices(Volume.objects.none(), required=False)
    variables = VariablesField(
        max_length=2 * MAX_JOB_VARIABLES_BYTES,
        required=False,
        widget=forms.Textarea(_CODE),
        help_text="One NAME=value on each line. Whoever opens the template can read them.",
    )
    setup_command = forms.CharField(
        max_length=MAX_SETUP_LENGTH,
        required=False,
        widget=forms.Textarea(_CODE),
        help_text="Such as pip install -r requirements.txt. It runs once in each session, after the starter files "
        "have arrived, and again at the next start if it failed or you have changed it.",
    )
    staff_may_enter = forms.BooleanField(label="Staff may enter its sessions", required=False)
    staff_may_collect = forms.BooleanField(label="Staff may collect files from its sessions", required=False)

    def __init__(
        self, *args: Any, user: User, groups: Sequence[Group], is_own: bool, kept: Sequence[Volume] = (), **kwargs: Any
    ) -> None:
        """`kept` are the volumes that it has, which stay on offer."""
        super().__init__(*args, **kwargs)
        self.groups = {workplaces.key_of(group): group for group in groups}
        self.fields["image"].required = self.fields["preset"].required = True
        image = cast(ImageField, self.fields["image"])
        image.offer_to(user)
        if is_own:
            del self.fields["staff_may_enter"], self.fields["staff_may_collect"]
        else:
            image.queryset = cast(Any, image.queryset).in_catalog()
        if len(groups) == 1:
            del self.fields["group"]
        else:
            choices = [(key, workplaces.label_of(group)) for key, group in self.groups.items()]
            cast(forms.ChoiceField, self.fields["group"]).choices = [("", "Choose a group"), *choices]
        offered = [each for group in groups for each in drafts.volumes_on_offer(group, owner=user if is_own else None)]
        volumes = Volume.objects.with_related().filter(pk__in=[volume.pk for volume in (*offered, *kept)])
        cast(VolumeChoices, self.fields["volumes"]).queryset = volumes.order_by("name", "pk")

    @staticmethod
    def answers_of(template: SessionTemplate) -> dict[str, Any]:
        plain = ("name", "description", "workspace_gib", "setup_command", "staff_may_enter", "staff_may_collect")
        return {
            **size_answers(Size.of(template)),
            **{name: getattr(template, name) for name in plain},
            "volumes": [volume.pk for volume in template.volumes.all()],
            "variables": VariablesField.spell(template.variables),
        }

    def clean_volumes(self) -> list[Volume]:
        if len(volumes := list(self.cleaned_data["volumes"])) > MAX_VOLUMES_PER_SESSION:
            raise forms.ValidationError(f"Tick at most {MAX_VOLUMES_PER_SESSION}.")
        return volumes

    def memory_by_share(self) -> dict[str, int]:
        return {}  # This page does not ask again as the models change.

    def chosen_group(self) -> Group:
        return self.groups[self.cleaned_data.get("group") or next(iter(self.groups))]

    def contents(self) -> dict[str, Any]:
        """As the services take them."""
        own = self.fields.keys() - ResizeForm.base_fields.keys() - {"group", "spot"}
        return {name: self.cleaned_data[name] for name in own} | {"size": self.size_for(Session())}


class SeveralFiles(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.FileField):
    widget = SeveralFiles

    def clean(self, data: Any, initial: Any = None) -> list["UploadedFile[bytes]"]:
        return [forms.FileField.clean(self, each) for each in data or [None]]


class UploadForm(forms.Form):
    prefix = "upload"

    files = FilesField(  # type: ignore[assignment]  # Django takes a declared field off the class.
        allow_empty_file=True,
        help_text=f"Up to 100 files and {MAX_UPLOAD_BYTES // 2**20} MiB at a time. For a folder, upload a zip archive.",
    )
    folder = forms.CharField(
        label="Into the folder", max_length=MAX_PATH_LENGTH, required=False, help_text="Such as week-3. Optional."
    )
    unpack = forms.BooleanField(label="Unpack zip archives", required=False, initial=True)

    def add_to(self, bundle: Bundle) -> None:
        folder = tidied(self.cleaned_data["folder"])
        for file in self.cleaned_data["files"]:
            if self.cleaned_data["unpack"] and file.name.lower().endswith(".zip"):
                bundle.add_zip(file, name=file.name, into=folder)
            else:
                bundle.add(joined(folder, file.name), file.read())


class VolumeSourceForm(forms.Form):
    prefix = "volume"

    volume = forms.ModelChoiceField(Volume.objects.none(), empty_label="Choose a volume")
    folder = forms.CharField(
        label="Folder in the volume", max_length=MAX_PATH_LENGTH, required=False, help_text="Blank is all of it."
    )

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        readable = [volume.pk for volume in access.mountable(user, user.working_groups())]
        field = cast("forms.ModelChoiceField[Volume]", self.fields["volume"])
        field.queryset = Volume.objects.filter(pk__in=readable).order_by("name", "pk")


class GitSourceForm(forms.Form):
    prefix = "git"

    url = forms.CharField(
        label="Git URL",
        max_length=MAX_GIT_URL_LENGTH,
        help_text="For a private one, write https://NAME:TOKEN@host/course.git. The login is never shown again.",
    )
    branch = forms.CharField(label="Branch or tag", max_length=255, required=False, help_text="Blank is the default.")
    folder = forms.CharField(
        label="Folder in the repository", max_length=MAX_PATH_LENGTH, required=False, help_text="Blank is all of it."
    )
