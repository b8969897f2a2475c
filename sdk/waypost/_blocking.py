"""The blocking client: each method is the asynchronous one, run on a background loop."""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from waypost._client import Client
from waypost._login import TokenSource
from waypost._records.contexts import ContextWrite
from waypost.keys import PrivateKey

P = ParamSpec("P")
R = TypeVar("R")

_starting = threading.Lock()


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="waypost", daemon=True).start()
    return loop


def wait_for(call: Coroutine[Any, Any, R], loop: asyncio.AbstractEventLoop) -> R:
    """Run the call on another thread's loop. An interrupt, such as Ctrl-C, cancels it."""
    future = asyncio.run_coroutine_threadsafe(call, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["BlockingClient", P], R]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return wait_for(method(self._client, *args, **kwargs), self._loop)

    return call


def _iterating(
    method: Callable[Concatenate[Client, P], AsyncGenerator[R, None]],
) -> Callable[Concatenate["BlockingClient", P], Generator[R, None, None]]:
    @functools.wraps(method)
    def iterate(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> Generator[R, None, None]:
        # When this generator is dropped, so is `items`, and the loop closes it.
        items = method(self._client, *args, **kwargs)

        async def take() -> R | None:
            return await anext(items, None)

        while (item := wait_for(take(), self._loop)) is not None:
            yield item

    return iterate


class BlockingClient:
    """A `Client` for code without an event loop. Threads may share one, and their calls share frames."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        key: PrivateKey | str | os.PathLike[str] | None = None,
        token: str | TokenSource | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        scopes: Sequence[str] | None = None,
        tls: bool = False,
        ca_file: str | os.PathLike[str] | None = None,
        tls_cert_file: str | os.PathLike[str] | None = None,
        tls_key_file: str | os.PathLike[str] | None = None,
        timeout: float = 30,
    ) -> None:
        self._client = Client(
            address,
            key=key,
            token=token,
            client_id=client_id,
            client_secret=client_secret,
            scopes=scopes,
            tls=tls,
            ca_file=ca_file,
            tls_cert_file=tls_cert_file,
            tls_key_file=tls_key_file,
            timeout=timeout,
        )
        with _starting:
            self._loop = _background_loop()

    @classmethod
    def _sharing(cls, client: Client, loop: asyncio.AbstractEventLoop) -> Self:
        blocking = cls.__new__(cls)
        blocking._client, blocking._loop = client, loop
        return blocking

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def update(
        self, context_id: str, change: Callable[[Any], Any], *, intent: str = "", timeout: float | None = None
    ) -> ContextWrite:
        """As `Client.update`. `change` runs in a thread of its own, so it may block and use this client."""

        async def off_the_loop(data: Any) -> Any:
            return await asyncio.to_thread(change, data)

        return wait_for(
            self._client.update(context_id, off_the_loop, intent=intent, timeout=timeout), self._loop
        )

    close = _blocking(Client.close)

    generate_context_id = _blocking(Client.generate_context_id)
    create_context = _blocking(Client.create_context)
    get_context = _blocking(Client.get_context)
    replace_context = _blocking(Client.replace_context)
    patch_context = _blocking(Client.patch_context)
    update_context_settings = _blocking(Client.update_context_settings)
    delete_context = _blocking(Client.delete_context)
    list_context_versions = _iterating(Client.list_context_versions)
    watch_context = _iterating(Client.watch_context)
    list_contexts = _iterating(Client.list_contexts)

    register_schema = _blocking(Client.register_schema)
    get_schema = _blocking(Client.get_schema)
    list_schemas = _iterating(Client.list_schemas)
    validate_data = _blocking(Client.validate_data)
    validate_mapping = _blocking(Client.validate_mapping)
    compare_schemas = _blocking(Client.compare_schemas)

    register_agent = _blocking(Client.register_agent)
    get_agent = _blocking(Client.get_agent)
    list_agents = _iterating(Client.list_agents)
    search_skills = _blocking(Client.search_skills)
    add_key = _blocking(Client.add_key)
    create_token = _blocking(Client.create_token)
    create_task_token = _blocking(Client.create_task_token)
    create_oauth_client = _blocking(Client.create_oauth_client)
    revoke_credential = _blocking(Client.revoke_credential)
    list_credentials = _iterating(Client.list_credentials)
    save_user = _blocking(Client.save_user)
    list_users = _iterating(Client.list_users)
    get_caller = _blocking(Client.get_caller)
    get_broker_keys = _blocking(Client.get_broker_keys)
    list_intents = _iterating(Client.list_intents)
    search_audit = _iterating(Client.search_audit)
    search_audit_events = _iterating(Client.search_audit_events)
    checkpoint_log = _blocking(Client.checkpoint_log)
    verify_log = _blocking(Client.verify_log)
    export_case = _blocking(Client.export_case)

    put_secret = _blocking(Client.put_secret)
    list_secrets = _iterating(Client.list_secrets)
    delete_secret = _blocking(Client.delete_secret)
    fetch_secret = _blocking(Client.fetch_secret)
    list_master_keys = _iterating(Client.list_master_keys)
    rotate_master_key = _blocking(Client.rotate_master_key)

    create_tenant = _blocking(Client.create_tenant)
    get_tenant = _blocking(Client.get_tenant)
    list_tenants = _iterating(Client.list_tenants)
    update_tenant = _blocking(Client.update_tenant)
    create_tenant_token = _blocking(Client.create_tenant_token)
    get_usage = _blocking(Client.get_usage)
    get_activity = _blocking(Client.get_activity)

    submit_task = _blocking(Client.submit_task)
    execute = _blocking(Client.execute)
    get_task = _blocking(Client.get_task)
    run_task = _blocking(Client.run_task)
    wait_task = _blocking(Client.wait_task)
    list_tasks = _iterating(Client.list_tasks)
    watch_task = _iterating(Client.watch_task)
    watch_tasks = _iterating(Client.watch_tasks)
    get_task_cursor = _blocking(Client.get_task_cursor)
    cancel_task = _blocking(Client.cancel_task)
    resume_task = _blocking(Client.resume_task)

    create_webhook = _blocking(Client.create_webhook)
    get_webhook = _blocking(Client.get_webhook)
    list_webhooks = _iterating(Client.list_webhooks)
    delete_webhook = _blocking(Client.delete_webhook)

    upload_artifact = _blocking(Client.upload_artifact)
    download_artifact = _blocking(Client.download_artifact)
    read_artifact = _blocking(Client.read_artifact)
    stream_artifact = _iterating(Client.stream_artifact)
    get_artifact = _blocking(Client.get_artifact)
    list_artifacts = _iterating(Client.list_artifacts)
    update_artifact = _blocking(Client.update_artifact)
    delete_artifact = _blocking(Client.delete_artifact)

    publish_flow = _blocking(Client.publish_flow)
    check_flow = _blocking(Client.check_flow)
    get_flow = _blocking(Client.get_flow)
    get_flow_schema = _blocking(Client.get_flow_schema)
    list_flows = _iterating(Client.list_flows)
    list_flow_versions = _iterating(Client.list_flow_versions)
    release_flow = _blocking(Client.release_flow)
    roll_back_flow = _blocking(Client.roll_back_flow)
    watch_flow = _iterating(Client.watch_flow)
    simulate_flow = _blocking(Client.simulate_flow)
    replay_flow = _blocking(Client.replay_flow)

    start_run = _blocking(Client.start_run)
    run_flow = _blocking(Client.run_flow)
    get_run = _blocking(Client.get_run)
    wait_run = _blocking(Client.wait_run)
    list_runs = _iterating(Client.list_runs)
    watch_run = _iterating(Client.watch_run)
    cancel_run = _blocking(Client.cancel_run)
    explain_run = _blocking(Client.explain_run)
    retry_node = _blocking(Client.retry_node)
    skip_node = _blocking(Client.skip_node)
    cancel_node = _blocking(Client.cancel_node)

    register_tool_server = _blocking(Client.register_tool_server)
    get_tool_server = _blocking(Client.get_tool_server)
    list_tool_servers = _iterating(Client.list_tool_servers)
    delete_tool_server = _blocking(Client.delete_tool_server)
    set_tool_policy = _blocking(Client.set_tool_policy)
    update_grants = _blocking(Client.update_grants)
    freeze = _blocking(Client.freeze)
    thaw = _blocking(Client.thaw)
    list_freezes = _iterating(Client.list_freezes)
    list_tools = _iterating(Client.list_tools)
    call_tool = _blocking(Client.call_tool)
    get_tool_call = _blocking(Client.get_tool_call)
    wait_tool_call = _blocking(Client.wait_tool_call)
    list_effects = _iterating(Client.list_effects)
    resolve_tool_call = _blocking(Client.resolve_tool_call)
    list_resources = _iterating(Client.list_resources)
    read_resource = _blocking(Client.read_resource)
    list_prompts = _iterating(Client.list_prompts)
    get_prompt = _blocking(Client.get_prompt)

    list_approvals = _iterating(Client.list_approvals)
    get_approval = _blocking(Client.get_approval)
    approve = _blocking(Client.approve)
    reject = _blocking(Client.reject)
    deliver_decision = _blocking(Client.deliver_decision)
