"""Backs up, restores and moves all that a broker keeps."""

import contextlib
import shutil
import tempfile
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from waypost._version import __version__
from waypost.errors import InvalidRequest, MasterKeyUnavailable, WrongArtifactStore
from waypost_broker.artifacts import blobs
from waypost_broker.artifacts.backend import Backend
from waypost_broker.artifacts.disk import sync
from waypost_broker.artifacts.spool import Content
from waypost_broker.backup import layout
from waypost_broker.backup.folder import FORMAT, SECRET_FILES, WITNESS_FILE, Folder, Manifest
from waypost_broker.backup.postgres import PostgresDatabase
from waypost_broker.backup.sqlite import SqliteFile
from waypost_broker.config import Config
from waypost_broker.secrets import key_file
from waypost_broker.store import sqlite


class Storage:
    def __init__(self, config: Config) -> None:
        self._artifacts = config.artifacts
        self._data_dir = Path(config.storage.data_dir).expanduser()
        self._files = {name: self._data_dir / name for name in (*SECRET_FILES, WITNESS_FILE)}
        self._files[key_file.DEFAULT_NAME] = key_file.place(config.secrets.master_key_file, self._data_dir)
        self._database: PostgresDatabase | SqliteFile
        if url := config.storage.database_url:
            self._database = PostgresDatabase(url)
        else:
            self._database = SqliteFile(config.storage.sqlite_file)

    async def back_up(self, folder: Folder, *, keys: bool, artifacts: bool) -> Manifest:
        folder.create()
        try:
            return await self._back_up(folder, keys, artifacts)
        except BaseException:
            shutil.rmtree(folder.path)
            raise

    async def _back_up(self, folder: Folder, keys: bool, artifacts: bool) -> Manifest:
        # Before the tables, or it could tell of records that they lack, and the log would seem cut.
        self._save_file(folder, WITNESS_FILE)
        created_at = datetime.now(UTC).isoformat(timespec="seconds")
        async with self._database.snapshot() as snapshot:
            version = snapshot.storage_format
            rows = {
                table: await folder.write_table(table, snapshot.rows(table))
                for table in layout.tables_of(version)
            }
        if keys:
            self._save_keys(folder, version)
        missing = await self._save_artifacts(folder, version) if artifacts else []
        files = {name: folder.digest(name) for name in folder.hashed_files()}
        manifest = Manifest(FORMAT, version, __version__, created_at, rows, files, artifacts, missing)
        folder.finish(manifest)
        return manifest

    def _save_file(self, folder: Folder, name: str) -> None:
        if self._files[name].exists():
            with folder.writing(f"node/{name}") as file:
                file.write(self._files[name].read_bytes())

    def _save_keys(self, folder: Folder, version: int) -> None:
        if not self._files["broker.key"].exists():
            raise InvalidRequest(
                f"{self._data_dir} has no broker.key. Give a node's --data-dir, or --no-keys."
            )
        for name in SECRET_FILES:
            self._save_file(folder, name)
        held = key_file.read(folder.path / "node" / key_file.DEFAULT_NAME)
        for state in folder.named_rows("keyring", version):
            if state["key_id"] not in held:
                raise MasterKeyUnavailable(
                    f"{self._files[key_file.DEFAULT_NAME]} lacks the master key {state['key_id']}, without"
                    " which a restore cannot read the secrets. Give the broker's --config, or --no-keys."
                )

    async def _save_artifacts(self, folder: Folder, version: int) -> list[str]:
        """Returns the hashes of content that was deleted since the snapshot, or lost."""
        store, _ = await blobs.open_backend(self._artifacts, self._data_dir)
        for row in folder.named_rows("artifact_store", version):
            if not await store.has(row["mark"], 0):
                raise WrongArtifactStore(
                    "The database's artifacts are not in this artifact store. Give the broker's --config,"
                    " or --no-artifacts."
                )
        missing: set[str] = set()
        for blob in folder.held_blobs(version):
            if not (path := folder.path / "artifacts" / blob["sha256"]).exists():
                name = blobs.stored_name(blob["tenant"], blob["sha256"], blob["generation"])
                if await _save_content(folder, store, name, blob["size"], blob["sha256"]):
                    missing.discard(blob["sha256"])
                else:
                    path.unlink()
                    missing.add(blob["sha256"])
        return sorted(missing)

    async def restore(self, folder: Folder) -> Manifest:
        """All is checked before anything is written. The database comes last, so a failure can be retried."""
        manifest = folder.verify()
        await self._database.require_empty()
        new_files = {}
        for name, path in self._files.items():
            saved = (folder.path / "node" / name).read_bytes() if f"node/{name}" in manifest.files else None
            if not path.exists():
                if saved is not None:
                    new_files[path] = saved
            elif path.read_bytes() != saved and (saved is not None or name == WITNESS_FILE):
                raise InvalidRequest(
                    f"{path} is not the backup's, and is never overwritten. Move it away first."
                )
        self._data_dir.mkdir(0o700, parents=True, exist_ok=True)
        for path, content in new_files.items():
            _publish(path, content)
        if manifest.has_artifacts:
            await self._restore_artifacts(folder, manifest)
        await self._database.load(manifest.storage_format, folder.read_table)
        return manifest

    async def _restore_artifacts(self, folder: Folder, manifest: Manifest) -> None:
        store, spool = await blobs.open_backend(self._artifacts, self._data_dir)
        missing = set(manifest.missing_artifacts)
        for blob in folder.held_blobs(manifest.storage_format):
            name = blobs.stored_name(blob["tenant"], blob["sha256"], blob["generation"])
            if blob["sha256"] not in missing and not await store.has(name, blob["size"]):
                # The disk store links to its source, which must thus be on its own file system.
                with (
                    spool.new_file() as draft,
                    (folder.path / "artifacts" / blob["sha256"]).open("rb") as saved,
                ):
                    shutil.copyfileobj(saved, draft)
                    draft.flush()
                    await store.put(name, Content(blob["sha256"], blob["size"], Path(draft.name)))
        for row in folder.named_rows("artifact_store", manifest.storage_format):
            await store.put(row["mark"], Content.of(b""))

    async def move_to(self, url: str) -> None:
        if not url.startswith(("postgres://", "postgresql://")):
            raise InvalidRequest("The URL to move to must start with postgres:// or postgresql://.")
        if not isinstance(self._database, SqliteFile):
            raise InvalidRequest("These settings name PostgreSQL already. A move starts from SQLite.")
        if not self._database.path.exists():
            raise self._database.absent()
        # A broker that kept running would take changes that the copy lacks.
        with sqlite.claim(self._database.path, "Stop it before the move."):
            async with self._database.snapshot() as snapshot:
                # First, so that no crash leaves two databases that both seem current.
                (mark := sqlite.moved_mark(self._database.path)).touch()
                try:
                    sync(mark.parent)
                    await PostgresDatabase(url).load(snapshot.storage_format, snapshot.source)
                except BaseException:
                    mark.unlink()
                    raise


async def _save_content(folder: Folder, store: Backend, name: str, size: int, digest: str) -> bool:
    found = sha256()
    with folder.writing(f"artifacts/{digest}") as file, contextlib.suppress(FileNotFoundError):
        if await store.has(name, size):
            async for piece in store.read(name, 0, size):
                found.update(piece)
                file.write(piece)
    return found.hexdigest() == digest


def _publish(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        sync(Path(draft.name))
        path.hardlink_to(draft.name)
    sync(path.parent)
