"""A lab's secrets: a password for each host, and the certificate that its servers show."""

import os
import secrets
import tempfile
from datetime import UTC, datetime
from ipaddress import IPv4Address
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from testbed.lab.inventory import Inventory
from testbed.result import read_json
from workloads.errors import InputError

FORMAT = 1
FILE = "credentials.json"
# A Pi has no clock of its own, and may wake in any year. RFC 5280 reserves the second date for "never".
VALID_FROM, VALID_UNTIL = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


class Certificates(msgspec.Struct):
    """In PEM. The authority's key is thrown away once it has signed, so it can vouch for nothing else."""

    address: str
    authority: str
    certificate: str
    key: str


class Credentials(msgspec.Struct):
    format: int
    tls: Certificates
    passwords: dict[str, str]
    """By host."""

    def __repr__(self) -> str:
        return f"Credentials(for {len(self.passwords)} hosts)"


def load_credentials(lab: Inventory) -> Credentials | None:
    path = lab.private / FILE
    if not path.exists():
        return None
    try:
        return msgspec.convert(read_json(path, "a lab's credentials", FORMAT), Credentials)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{path} is damaged ({error}); `testbed lab credentials --renew` replaces it"
        ) from None


def ensure_credentials(lab: Inventory, renew: bool = False) -> Credentials:
    """Keeps what still applies, makes what is missing, and forgets the hosts that have left the inventory."""
    old = None if renew else load_credentials(lab)
    kept = old.passwords if old else {}
    credentials = Credentials(
        FORMAT,
        old.tls if old and old.tls.address == lab.address else _certify(lab.address),
        {host.name: kept.get(host.name) or secrets.token_hex(24) for host in lab.hosts},
    )
    if credentials != old:
        write_private(lab, FILE, msgspec.json.format(msgspec.json.encode(credentials)))
    return credentials


def write_private(lab: Inventory, name: str, content: bytes) -> None:
    """Replaces a file in one step. Only its owner can read it, and Git passes it over."""
    try:
        lab.private.mkdir(0o700, exist_ok=True)
        (lab.private / ".gitignore").write_text("*\n")
        descriptor, draft = tempfile.mkstemp(dir=lab.private)
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
        Path(draft).replace(lab.private / name)
    except OSError as error:
        raise InputError(f"cannot write {lab.private / name}: {error.strerror}") from None


def _certify(address: str) -> Certificates:
    signer, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = _name("edge-testbed lab authority")

    def sign(subject: x509.Name, public: ec.EllipticCurvePublicKey, *extensions: x509.ExtensionType) -> str:
        builder = x509.CertificateBuilder(
            issuer, subject, public, x509.random_serial_number(), VALID_FROM, VALID_UNTIL
        )
        for extension in (
            *extensions,
            # Python 3.13 insists on these.
            x509.SubjectKeyIdentifier.from_public_key(public),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    signs_certificates = x509.KeyUsage(
        False,
        False,
        False,
        False,
        False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    return Certificates(
        address,
        sign(issuer, signer.public_key(), x509.BasicConstraints(ca=True, path_length=0), signs_certificates),
        sign(
            _name("edge-testbed lab"),
            key.public_key(),
            x509.BasicConstraints(ca=False, path_length=None),
            x509.SubjectAlternativeName([x509.IPAddress(IPv4Address(address))]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        ),
        key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
