"""Certificates and kubeconfigs for tests."""

import base64
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

TOKEN = "sesame-4f9c1d"


@dataclass(frozen=True)
class Identity:
    certificate: str
    key: str


def self_signed(name, *, days_left=1, issuer=None):
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signer = x509.Name.from_rfc4514_string(f"CN={issuer or name}")
    now = datetime.now(UTC)
    names = x509.SubjectAlternativeName([x509.DNSName(name), x509.IPAddress(ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(signer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=30))
        .not_valid_after(now + timedelta(days=days_left))
        .add_extension(names, critical=False)
        .sign(key, hashes.SHA256())
    )
    return Identity(
        certificate.public_bytes(Encoding.PEM).decode(),
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
    )


SERVER, CLIENT = self_signed("api.test"), self_signed("client.test")


def encoded(pem):
    return base64.b64encode(pem.encode()).decode()


def tls_secret(identity):
    data = {"tls.crt": encoded(identity.certificate), "tls.key": encoded(identity.key)}
    return {"kind": "Secret", "type": "kubernetes.io/tls", "data": data}


CLIENT_CERTIFICATE = {
    "client-certificate-data": encoded(CLIENT.certificate),
    "client-key-data": encoded(CLIENT.key),
}


def document(*, cluster=None, user=None, name="lab"):
    """A kubeconfig as a dict. `cluster` adds to the usual keys, and `user` replaces them."""
    usual = {"server": "https://api.test:6443", "certificate-authority-data": encoded(SERVER.certificate)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": usual | (cluster or {})}],
        "users": [{"name": name, "user": {"token": TOKEN} if user is None else user}],
    }
