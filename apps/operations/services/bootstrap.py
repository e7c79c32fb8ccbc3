"""What a new installation starts with. Running it again changes nothing."""

from dataclasses import dataclass
from functools import cache

from django.conf import settings
from django.contrib.auth.hashers import check_password, make_password
from django.db import transaction

from apps.accounts.models import Group, Membership, Organization, Role, User
from apps.accounts.scopes import Scope, scope_field
from apps.audit import services as audit
from apps.catalog.models import Image, Policy, Preset
from apps.clusters.services.registration import register_local_runtime
from apps.core import secret_store
from apps.core.amounts import MIB_PER_GIB, MICROS_PER_CREDIT, MILLI
from apps.core.errors import Refusal
from apps.credits import services as credits
from apps.fleet.models import Cluster
from apps.fleet.services.inventory import lock_fleet
from apps.people.services.lifecycle import create_person

STARTER_MICROS = 100 * MICROS_PER_CREDIT
DEMO_ORGANIZATION = "Demo University"
DEMO_PEOPLE = {
    "user1@example.org": (Role.MEMBER, "Language lab"),
    "user2@example.org": (Role.MEMBER, "Language lab"),
    "user3@example.org": (Role.MEMBER, "Vision lab"),
    "lead@example.org": (Role.GROUP_ADMIN, "Language lab"),
    "org-admin@example.org": (Role.ORG_ADMIN, DEMO_ORGANIZATION),
}
DEMO_FUNDS = {DEMO_ORGANIZATION: 10_000, "Language lab": 1000}  # Credits for its admins to hand out.
PRESETS = [("Small", 500, 2), ("Medium", 2000, 8), ("Large", 8000, 32)]  # CPU millis, GiB


@dataclass(frozen=True)
class SignIn:
    email: str
    hint: str
    role: str


@transaction.atomic
def bootstrap(*, demo: bool = False) -> None:
    lock_fleet()  # Replicas may all start at once.
    if not Policy.objects.filter(scope=Policy.Scope.GLOBAL).exists():
        _create_catalog()
        _create_first_admin(demo=demo)
        if demo:
            _create_demo_people()
    elif demo and not is_demo():
        raise Refusal("This data is not a demo's. Point GSHARE_DATA_DIR at another folder, or unset it.")
    if demo or settings.LOCAL_RUNTIME != "off":
        register_local_runtime(simulated=demo)


def is_demo() -> bool:
    return Cluster.objects.filter(simulated=True).exists()


def ways_to_sign_in() -> list[SignIn]:
    """A generated password is shown for as long as it works, so missing it once loses nothing."""
    matches = cache(check_password)  # A check is slow on purpose, and the demo's people share a hash.

    def hint(user: User) -> str:
        if matches(password := _generated_password(), user.password):
            return f"password {password}"
        if settings.BOOTSTRAP_ADMIN_PASSWORD and matches(settings.BOOTSTRAP_ADMIN_PASSWORD, user.password):
            return "the password in GSHARE_BOOTSTRAP_ADMIN_PASSWORD"
        return f"the password you chose (forgotten? run: gshare changepassword {user.email})"

    roles = {email: f"{role} of {place}" for email, (role, place) in DEMO_PEOPLE.items()} if is_demo() else {}
    people = User.objects.filter(email__in=[settings.BOOTSTRAP_ADMIN_EMAIL, *roles])
    return [SignIn(user.email, hint(user), roles.get(user.email, "")) for user in people]


def _generated_password() -> str:
    return secret_store.derive("bootstrap", "password")[:20]


def _create_catalog() -> None:
    for index, (name, cpu_millis, gib) in enumerate(PRESETS):
        preset = Preset(name=name, cpu_millis=cpu_millis, memory_mib=gib * MIB_PER_GIB, is_default=index == 0)
        audit.create(preset, actor=None)
    audit.create(Image(name="JupyterLab", reference=settings.DEFAULT_IMAGE, is_default=True), actor=None)
    policy = Policy(
        scope=Policy.Scope.GLOBAL,
        max_concurrent_sessions=10,
        max_gpu_milli=8 * MILLI,
        max_workspace_gib=100,
        idle_timeout_seconds=3600,
        unused_gpu_timeout_seconds=6 * 3600,
        max_keep_running_seconds=4 * 3600,
    )
    audit.create(policy, actor=None)


def _create_first_admin(*, demo: bool) -> None:
    if not User.objects.filter(is_super_admin=True).exists():
        # A generated password was shown in a terminal, so it is replaced. A demo has nothing to protect.
        must_change = not (demo or settings.BOOTSTRAP_ADMIN_PASSWORD)
        admin = User(email=settings.BOOTSTRAP_ADMIN_EMAIL, is_super_admin=True, must_change_password=must_change)
        _create_funded(admin, _first_password_hash())


def _create_demo_people() -> None:
    organization = audit.create(Organization(name=DEMO_ORGANIZATION), actor=None)
    scopes: dict[str, Scope] = {DEMO_ORGANIZATION: organization}
    password_hash = _first_password_hash()
    for email, (role, place) in DEMO_PEOPLE.items():
        if place not in scopes:
            scopes[place] = audit.create(Group(name=place, organization=organization), actor=None)
        user = _create_funded(User(email=email), password_hash)
        audit.create(Membership(user=user, role=role, **scope_field(scopes[place])), actor=None)
    for place, amount in DEMO_FUNDS.items():
        credits.grant(
            [credits.wallet_of(scopes[place])], amount * MICROS_PER_CREDIT, note="Starter credits", actor=None
        )


def _first_password_hash() -> str:
    return make_password(settings.BOOTSTRAP_ADMIN_PASSWORD or _generated_password())


def _create_funded(user: User, password_hash: str) -> User:
    user.password = password_hash
    create_person(user, actor=None)
    credits.grant([credits.wallet_of(user)], STARTER_MICROS, note="Starter credits", actor=None)
    return user
