import base64
from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from apps.accounts.api.fields import WorkplaceField
from apps.accounts.models import Group
from apps.core.api.serializers import Credits, ModelSerializer, Strict, VisibleRelation, VisibleRelations
from apps.core.limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH, MAX_PATH_LENGTH, MAX_WORKSPACE_GIB
from apps.sessions.api.job_fields import VariablesField, VariableValue
from apps.sessions.api.serializers import GpuSerializer, SizeSerializer
from apps.sessions.projects.models import Project
from apps.sessions.session_templates.limits import MAX_GIT_URL_LENGTH, MAX_SETUP_LENGTH
from apps.sessions.session_templates.models import SessionTemplate, SetupState, StarterFiles, TemplateSession
from apps.storage.api.names import VOLUMES
from apps.storage.limits import MAX_VOLUMES_PER_SESSION
from apps.storage.models import Volume


class TemplateSerializer(ModelSerializer[SessionTemplate]):
    link = serializers.URLField(help_text="It signs a member in, and opens their own session.")
    gpu = serializers.SerializerMethodField()
    offerings = serializers.SerializerMethodField(help_text="The models that it accepts.")
    hourly_rate = Credits(source="price.hourly_micros", read_only=True, help_text="On the dearest of its models.")
    variables = serializers.SerializerMethodField(help_text="Only their names.")

    class Meta:
        model = SessionTemplate
        fields = ["id", "name", "description", "group", "owner", "link", "image", "preset", "gpu", "offerings", "spot"]
        fields += ["hourly_rate", "workspace_gib", "volumes", "variables", "setup_command", "staff_may_enter"]
        fields += ["staff_may_collect", "created_at"]

    @extend_schema_field(GpuSerializer(allow_null=True))
    def get_gpu(self, template: SessionTemplate) -> dict[str, Any] | None:
        return GpuSerializer(template).data if template.offering else None

    def get_offerings(self, template: SessionTemplate) -> list[str]:
        return [offering.pk for offering in template.offerings]

    def get_variables(self, template: SessionTemplate) -> list[str]:
        return sorted(template.variables)


class TemplateChangeSerializer(SizeSerializer):
    """What is left out stays as it is. `volumes` and `variables` replace those that it has."""

    name = serializers.CharField(max_length=MAX_NAME_LENGTH, required=False)
    description = serializers.CharField(max_length=MAX_NOTE_LENGTH, required=False, allow_blank=True)
    workspace_gib = serializers.IntegerField(min_value=1, max_value=MAX_WORKSPACE_GIB, required=False)
    volumes = VisibleRelations(
        child=VisibleRelation(queryset=Volume.objects.all(), alias=VOLUMES),
        max_length=MAX_VOLUMES_PER_SESSION,
        required=False,
    )
    variables = VariablesField(child=VariableValue(), required=False)
    setup_command = serializers.CharField(max_length=MAX_SETUP_LENGTH, required=False, allow_blank=True)
    staff_may_enter = serializers.BooleanField(required=False)
    staff_may_collect = serializers.BooleanField(required=False)


class NewTemplateSerializer(TemplateChangeSerializer):
    """Offering, image, preset, group and volumes take an id or a name."""

    name = serializers.CharField(max_length=MAX_NAME_LENGTH)
    group = WorkplaceField(
        queryset=Group.objects.all(), required=False, help_text="The default is that of your latest session."
    )
    shared = serializers.BooleanField(default=False, help_text="It is the group's, and not your own. For its admins.")


class TemplateOpeningSerializer(Strict):
    staff_may_enter = serializers.BooleanField(default=False, help_text="You go on although they may.")
    staff_may_collect = serializers.BooleanField(default=False, help_text="You go on although they may.")
    own_variables = serializers.BooleanField(required=False, help_text="Set your own variables in it too.")
    afresh = serializers.BooleanField(default=False, help_text="Make a new session in place of a terminated one.")


class TemplateSessionSerializer(ModelSerializer[TemplateSession]):
    state = serializers.CharField(source="session.state")
    waits_for = serializers.CharField(help_text="Its starter files or its setup, while it runs. Otherwise empty.")
    setup_state = serializers.ChoiceField(SetupState.choices, allow_blank=True)
    setup_output = serializers.SerializerMethodField(help_text="The end of it, if it failed. Only for its owner.")

    class Meta:
        model = TemplateSession
        fields = ["template", "session", "user", "state", "staff_may_enter", "staff_may_collect", "agreed_at"]
        fields += ["has_own_variables", "waits_for", "edition", "delivery_problem", "setup_state", "setup_output"]

    def get_setup_output(self, link: TemplateSession) -> str:
        return link.setup_output if link.user_id == self.context.get("caller_id") else ""


class StarterFilesSerializer(ModelSerializer[StarterFiles]):
    is_fetching = serializers.SerializerMethodField()
    files = serializers.SerializerMethodField(help_text="Sizes in bytes, by path.")

    class Meta:
        model = StarterFiles
        fields = ["source", "volume", "git_url", "git_branch", "git_commit", "folder", "is_fetching", "problem"]
        fields += ["edition", "handed_out_at", "files"]

    def get_is_fetching(self, files: StarterFiles) -> bool:
        return files.fetch_asked_at is not None

    def get_files(self, files: StarterFiles) -> dict[str, int]:
        return {path: entry["size"] for path, entry in files.project.listing.items()} if files.project else {}


class StarterSourceSerializer(Strict):
    """Give one of `project`, `volume` and `git_url`."""

    project = VisibleRelation(queryset=Project.objects.all(), required=False, help_text="A folder that you have sent.")
    volume = VisibleRelation(queryset=Volume.objects.all(), alias=VOLUMES, required=False)
    git_url = serializers.CharField(max_length=MAX_GIT_URL_LENGTH, required=False, help_text="It may hold a login.")
    git_branch = serializers.CharField(max_length=255, default="", allow_blank=True, help_text="Or a tag.")
    folder = serializers.CharField(
        max_length=MAX_PATH_LENGTH, default="", allow_blank=True, help_text="In the volume or the repository."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if len(attrs.keys() & {"project", "volume", "git_url"}) != 1:
            raise serializers.ValidationError("Give one of `project`, `volume` and `git_url`.")
        if (attrs["git_branch"] and "git_url" not in attrs) or (attrs["folder"] and "project" in attrs):
            raise serializers.ValidationError("`git_branch` goes with `git_url`, and `folder` with that or `volume`.")
        return attrs


class StarterUploadSerializer(Strict):
    files = serializers.DictField(help_text="By path: a file's bytes in base64, or null to remove a file or a folder.")

    def validate_files(self, files: dict[str, Any]) -> dict[str, bytes | None]:
        try:
            return {
                path: None if text is None else base64.b64decode(text, validate=True) for path, text in files.items()
            }
        except (ValueError, TypeError):
            raise serializers.ValidationError("Each is a string in base64, or null.") from None


class TemplateRuleSerializer(Strict):
    held_to_templates = serializers.BooleanField(help_text="Members run only their sessions from its templates.")
