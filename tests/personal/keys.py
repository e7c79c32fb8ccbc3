from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat


def openssh(public_key):
    return public_key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def private_ed25519(seed):
    return Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32)


def ed25519(seed):
    return openssh(private_ed25519(seed).public_key())
