import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from apps.clusters.attach import credential, enrolment, gateway
from apps.clusters.attach.enrolment import Enrolment
from apps.clusters.attach.programs import Identity
from apps.core.management.base import ServiceCommand
from apps.fleet.management.arguments import add_cluster_settings, credentials_in, settings_in
from apps.fleet.models import Cluster
from apps.fleet.services import operators
from apps.fleet.services.operators import Program
from apps.fleet.services.probing import Access
from apps.runtimes.kubernetes import kubeconfig, objects
from apps.runtimes.kubernetes.client import Client
from apps.runtimes.protocol import RuntimeFailure


class Command(ServiceCommand):
    help = "Register the cluster that gShare runs in, or bring it up to date. The Helm chart runs this."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="used only at registration")
        parser.add_argument("folder", type=Path, help="where a service account's token Secret is mounted")
        parser.add_argument("--cluster-id", type=_cluster_id, help="in place of a minted one")
        for program in Program:
            parser.add_argument(
                f"--{program}-secret",
                type=_namespaced_name,
                metavar="NAMESPACE/NAME",
                help=f"a Secret in which to keep the cluster's id and the {program}'s token",
            )
        parser.add_argument("--no-gateway", action="store_true", help="revoke the token in --gateway-secret instead")
        add_cluster_settings(parser)
        parser.set_defaults(api_server="https://kubernetes.default.svc")

    def handle(self, *args: Any, name: str, folder: Path, **options: Any) -> None:
        wanted = Enrolment(name, settings_in(options), credentials_in(options), options["cluster_id"] or "")
        access = Access(credential.from_mounted_secret(folder, options["api_server"]))
        try:
            client = Client(kubeconfig.read(access.rebuilt().text))
            known = enrolment.find_registered(client)
            wanted.validate(known)
            cluster = enrolment.update(known, wanted, access) if known else enrolment.register(wanted, access)
            for program in Program:
                if place := options[f"{program}_secret"]:
                    _settle(Identity(program, *place), client, cluster, no_gateway=options["no_gateway"])
        except RuntimeFailure as failure:
            raise CommandError(str(failure)) from None
        for warning in (*cluster.warnings, *cluster.metric_warnings):
            self.stderr.write(f"Warning. {warning}", self.style.WARNING)
        self.stdout.write(f"{cluster} is registered as {cluster.pk}.")


def _settle(identity: Identity, client: Client, cluster: Cluster, *, no_gateway: bool) -> None:
    if identity.program is not Program.GATEWAY:
        identity.settle(client, cluster)
    elif not no_gateway:
        gateway.copy_certificate(client, cluster, identity.namespace)
        identity.settle(client, cluster)
    elif identity.is_current(client, cluster):  # Any other gateway was installed some other way.
        operators.remove_gateway(cluster, actor=None)
        cluster.refresh_from_db()


def _cluster_id(text: str) -> str:
    if not re.fullmatch("clu_[0-9A-Z]{26}", text):
        raise ArgumentTypeError("give clu_ and a ULID")
    return text


def _namespaced_name(text: str) -> tuple[str, str]:
    namespace, _, name = text.partition("/")
    if not (objects.is_name(namespace) and objects.is_name(name)):
        raise ArgumentTypeError("give NAMESPACE/NAME")
    return namespace, name
