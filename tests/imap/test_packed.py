"""Maildirs as Dovecot's compression and encryption plugins write them."""

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from kitcat_mail.errors import KitcatError
from kitcat_mail.store.sources import read_messages
from support.dovecot import Dovecot
from support.imap import Owner
from support.mail import mail

RAW = mail("refund", "A refund, please. " * 20)


def compression(kind):
    return f"mail_plugins = zlib\nplugin {{\n zlib_save = {kind}\n}}"


def read_back(settings):
    with Dovecot(settings=settings) as dovecot:
        owner = Owner(dovecot)
        owner.add("INBOX", RAW)
        (file,) = dovecot.maildir(owner.user).glob("*/*,S=*")
        assert not file.read_bytes().startswith(b"From:")
        return list(read_messages(dovecot.maildir(owner.user)))


@pytest.mark.parametrize("kind", ["gz", "bz2"])
def test_compressed_mail_reads_as_plain_mail_does(kind):
    assert read_back(compression(kind)) == [RAW.replace(b"\r\n", b"\n")]


@pytest.mark.parametrize("kind", ["zstd", "lz4"])
def test_other_compression_is_named(kind):
    with pytest.raises(KitcatError, match=f"Maildir/.* is compressed with {kind}.* by IMAP"):
        read_back(compression(kind))


def test_encryption_is_named(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1()).public_key()
    pem = key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    (tmp_path / "key.pem").write_bytes(pem)
    plugin = f"mail_crypt_global_public_key = <{tmp_path}/key.pem\n mail_crypt_save_version = 2"
    with pytest.raises(KitcatError, match=r"Maildir/.* is encrypted.* by IMAP"):
        read_back(f"mail_plugins = mail_crypt\nplugin {{\n {plugin}\n}}")
