"""Ed25519 keys, and notes signed with them, as in https://c2sp.org/signed-note."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Struct

from turnlog import disk
from turnlog.errors import ConfigError

_ED25519 = b"\1"
_KEY = re.compile(r"([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})")
_SIGNATURE = re.compile(r"\u2014 ([^\s+]+) (\S+)")


class PublicKey(Struct, frozen=True):
    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        """Raises ValueError."""
        if found := _KEY.fullmatch(text):
            key = cls(found[1], b64decode(found[3])[1:])
            if str(key) == text:
                return key
        raise ValueError("it is not an Ed25519 verifier key, which looks like NAME+1a2b3c4d+AQ...")

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + _ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(_ED25519 + self.raw).decode()}"

    def signed(self, note: str) -> bool:
        """Whether the note is well formed, and signed with this key. Other keys are ignored."""
        text, _, signatures = note.rpartition("\n\n")
        lines = [_SIGNATURE.fullmatch(line) for line in signatures.split("\n")[:-1]]
        try:
            found = [(line[1], decoded(line[2])) for line in lines if line]
            own = [data[4:] for name, data in found if (name, data[:4]) == (self.name, self.id)]
            for signature in own:
                Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, f"{text}\n".encode())
        except (ValueError, InvalidSignature):
            return False
        return bool(own) and all(lines) and signatures.endswith("\n")


class Signer:
    def __init__(self, name: str, path: Path) -> None:
        """The key at `path` is made if there is none."""
        if not path.exists():
            _make_key(path)
        try:
            private = serialization.load_pem_private_key(path.read_bytes(), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise ConfigError(f"{path} is not a readable Ed25519 private key in PEM, unencrypted")
        self._private = private
        self.key = PublicKey(name, private.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        signature = b64encode(self.key.id + self._private.sign(text.encode())).decode()
        return f"{text}\n\u2014 {self.key.name} {signature}\n"


def decoded(text: str) -> bytes:
    """Base64 in its one spelling. Raises ValueError."""
    if b64encode(data := b64decode(text, validate=True)).decode() != text:
        raise ValueError("it is not canonical base64")
    return data


def _make_key(path: Path) -> None:
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with disk.replacing(path) as file:
        file.write(pem)
