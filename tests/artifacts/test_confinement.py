"""What the domain gives a task's token, another tenant, and work that the broker does for a task."""

import contextlib

import pytest

from tests.artifacts.support import Depot, noise
from waypost import errors
from waypost.v1 import artifacts_pb2 as pb
from waypost.v1.messages_pb2 import PART_FORM_TEXT
from waypost_broker.app import _open_database
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.artifacts.handover import Handover
from waypost_broker.artifacts.service import ArtifactService
from waypost_broker.artifacts.transfers import Transfers
from waypost_broker.config import Config, Storage
from waypost_broker.gate.call import ADMIN, Call, Caller, arrive
from waypost_broker.gate.tethers import Tethers
from waypost_broker.store.rows import TaskRow
from waypost_broker.store.store import Store
from waypost_broker.tasks.ledger import Ledger


async def test_a_tasks_token_and_another_tenant_reach_only_their_own(new_broker):
    broker = new_broker()
    async with Depot(broker) as depot:
        (agent, own), (_, submitter) = await depot.member(), await depot.member()
        uploads = [
            await client.upload_artifact(noise(), readers="*") for client in (submitter, submitter, own)
        ]
        given, for_another, private = (artifact.artifact_id for artifact in uploads)
        task_id, other_id = [
            (await submitter.submit_task(agent, [found])).task_id for found in (given, for_another)
        ]
    broker.stop()

    config = Config(storage=Storage(database_url=broker.database_url or ""))
    store = Store(await _open_database(config, broker.data_dir), config.limits, 5)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(store.close)
        await store.start()
        blobs = await Blobs.open(store, config.artifacts, broker.data_dir)
        service, transfers = (
            ArtifactService(store, blobs),
            Transfers(store, blobs, Tethers(store), config.artifacts),
        )

        def call(tenant="default", roles=frozenset({"task"}), task_id=task_id):
            return Call(store, Caller(tenant, agent, roles, task_id=task_id), arrive("test"))

        async def visible(made):
            listed = {
                found.artifact_id
                for found in (await service.list_artifacts(made, pb.ListArtifactsRequest())).artifacts
            }
            for artifact_id in (given, for_another, private, scratch, result):
                with contextlib.nullcontext() if artifact_id in listed else pytest.raises(errors.NotFound):
                    await service.get_artifact(made, pb.GetArtifactRequest(artifact_id=artifact_id))
            return listed

        scratch = (
            await transfers.upload_artifact(call(), pb.UploadArtifactRequest(content=b"notes"))
        ).artifact_id
        handover, task = (
            Handover(store, Ledger(store), blobs, config.artifacts),
            await store.get(TaskRow, "default", task_id),
        )
        result = (await handover.store_for_task(task, b"rows", PART_FORM_TEXT)).stored.artifact_id
        assert await visible(call()) == {given, scratch, result}
        assert await visible(call(task_id=other_id)) == {for_another}
        assert await visible(call("other", ADMIN, "")) == set()
        with pytest.raises(errors.PermissionDenied):
            await service.delete_artifact(call(), pb.DeleteArtifactRequest(artifact_id=given))
        await service.delete_artifact(call(), pb.DeleteArtifactRequest(artifact_id=scratch))

    broker.start()
    async with Depot(broker) as depot:
        assert await (await depot.client_of(task.owner)).read_artifact(result) == b"rows"
