"""Checks a broker's data directory, its keys and its TLS certificate."""

import os
import shlex
import shutil
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509

from waypost.errors import InvalidKey
from waypost.keys import load_key
from waypost_broker.agents.bootstrap import read_admin_token
from waypost_broker.cli.doctor.findings import Finding, ok, problem, warning
from waypost_broker.config import Config, Tls
from waypost_broker.secrets import key_file

_LEAST_FREE_BYTES = 100 * 2**20
_NOTICE = timedelta(days=14)


def check_files(config: Config, data_dir: Path) -> Iterator[Finding]:
    yield (folder := _check_folder(data_dir))
    if folder.verdict == "ok":
        master_keys = key_file.place(config.secrets.master_key_file, data_dir)
        readers = {
            data_dir / "admin.token": read_admin_token,
            data_dir / "broker.key": load_key,
            master_keys: key_file.read,
        }
        for file, read in readers.items():
            try:
                if file.exists():
                    read(file)
                    yield from check_private(file)
            except InvalidKey as fault:
                yield problem("files", fault.message, "Restore it from a backup.")
            except OSError as fault:
                yield problem("files", f"{file}: {fault.strerror}.", "Run this and the broker as its owner.")
    if config.server.tls:
        yield _check_certificate(config.server.tls)


def check_private(file: Path) -> Iterator[Finding]:
    """Its group may read it, as it must where Kubernetes mounts a secret."""
    if file.stat().st_mode & 0o026:
        remedy = f"chmod 600 {shlex.quote(str(file.absolute()))}"
        yield problem("files", f"Other users may read or change {file}.", remedy)


def _check_folder(data_dir: Path) -> Finding:
    nearest = next(place for place in (data_dir, *data_dir.absolute().parents) if os.path.lexists(place))
    if not os.path.isdir(nearest):  # noqa: PTH112, because Path.is_dir raises if it may not look
        return problem("data dir", f"{nearest} is not a folder.", "Give another --data-dir.")
    if not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
        remedy = "Run this and the broker as its owner, or give another --data-dir."
        return problem("data dir", f"You may not write to {nearest}.", remedy)
    free = shutil.disk_usage(nearest).free
    room = f"{free // 2**20:,} MiB free"
    if free < _LEAST_FREE_BYTES:
        return problem(
            "data dir", f"{nearest} has only {room}.", "Make room: on a full disk, changes are refused."
        )
    return ok("data dir", f"{data_dir}{'' if nearest == data_dir else ' will be made, and'} has {room}.")


def _check_certificate(tls: Tls) -> Finding:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert_file, tls.key_file, password="")
        expiry = x509.load_pem_x509_certificate(Path(tls.cert_file).read_bytes()).not_valid_after_utc
    except (OSError, ValueError) as fault:
        return problem(
            "tls",
            f"{tls.cert_file} and {tls.key_file} cannot be used: {fault}",
            "Give server.tls a PEM certificate, and its key with no passphrase.",
        )
    left, renew = expiry - datetime.now(UTC), "Renew it, and restart the broker."
    if left < timedelta():
        return problem("tls", f"{tls.cert_file} expired on {expiry:%Y-%m-%d}.", renew)
    lasts = f"{tls.cert_file} lasts until {expiry:%Y-%m-%d}."
    return warning("tls", lasts, renew) if left < _NOTICE else ok("tls", lasts)
