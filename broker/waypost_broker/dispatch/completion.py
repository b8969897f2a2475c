"""Completes a task, and writes its output to its context if the submission asked for that."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from waypost.v1 import tasks_pb2 as pb
from waypost.v1.messages_pb2 import Artifact, ArtifactChunk
from waypost_broker import checks, payloads
from waypost_broker.config import Limits
from waypost_broker.contexts import rules
from waypost_broker.gate.call import Call
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.tasks.joint import Joint
from waypost_broker.tasks.machine import Step


async def complete(
    call: Call,
    joint: Joint,
    step: Step,
    result: pb.TaskEvent,
    schemas: SchemaRegistry,
    limits: Limits,
    artifacts: Sequence[Artifact] = (),
) -> None:
    """A refusal leaves the step as it was."""
    task, output, version = step.task, result.output, 0
    # Null is what an agent gives when it has no output. The ledger then frees the context.
    if task.write_output and output != b"null":
        is_merge = task.write_output == pb.OUTPUT_MODE_MERGE
        if is_merge and not output.startswith(b"{"):
            raise checks.invalid("output", "must be a JSON object to be merged into the context")
        found, data = await joint.context(task.context_id)
        context = rules.alive(found, task.context_id)
        written = payloads.merged(data, output) if is_merge else output
        data, value = payloads.parse(written, "data", limits)
        await schemas.admit(call, context.schema_id, data, value, "context with the output")
        detail = payloads.encode({"task_id": task.task_id}).decode()
        author = task.agent_type if task.flow_version else step.actor
        context, change = rules.next_version(
            replace(context, producer_task="", producer=""), data, author, detail
        )
        step.change.extend(change)
        version = context.version
    for artifact in artifacts:
        step.add_chunk(ArtifactChunk(artifact=artifact, last_chunk=True))
    step.complete(result, version, sha256(output).hexdigest() if task.record_hashes else "")
