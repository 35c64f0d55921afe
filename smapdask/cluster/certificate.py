"""A key and a certificate for one cluster.

That of Dask's `Security.temporary` starts this second, so a node whose clock is behind refuses it.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

EARLY = timedelta(days=2)  # more than a clock that is set in the wrong time zone is behind
LIFE = timedelta(days=365)


def write_certificate(certificate: Path, key: Path) -> None:
    secret, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=smapdask")
    unsigned = x509.CertificateBuilder().subject_name(name).issuer_name(name)
    unsigned = unsigned.public_key(secret.public_key()).serial_number(x509.random_serial_number())
    unsigned = unsigned.not_valid_before(now - EARLY).not_valid_after(now + LIFE)
    certificate.write_bytes(unsigned.sign(secret, hashes.SHA256()).public_bytes(Encoding.PEM))
    key.touch(0o600)
    key.write_bytes(secret.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
