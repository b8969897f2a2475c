"""Wires the parts into a broker. Whatever opens something puts its closing on the one stack."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from waypost.errors import Unavailable
from waypost.keys import PrivateKey
from waypost_broker.a2a.cards import Cards, PublicAddresses, public_addresses
from waypost_broker.access.service import AccessService
from waypost_broker.agents.bootstrap import prepare_credentials
from waypost_broker.agents.certificates import Certificates
from waypost_broker.agents.credentials import CredentialService
from waypost_broker.agents.offers import AgentTools
from waypost_broker.agents.presence import AgentPresence
from waypost_broker.agents.registry import AgentService
from waypost_broker.agents.screening import Screening
from waypost_broker.approvals.holds import Holds
from waypost_broker.approvals.review import Review
from waypost_broker.approvals.service import ApprovalService
from waypost_broker.artifacts.blobs import Blobs
from waypost_broker.artifacts.handover import Handover
from waypost_broker.artifacts.inlining import Inliner
from waypost_broker.artifacts.service import ArtifactService
from waypost_broker.artifacts.tickets import Tickets
from waypost_broker.artifacts.transfers import Transfers
from waypost_broker.audit.deletion import Deletion
from waypost_broker.audit.export import CaseExport
from waypost_broker.audit.notary import Notary
from waypost_broker.audit.retention import Retention
from waypost_broker.audit.search import AuditSearch
from waypost_broker.audit.service import AuditService
from waypost_broker.audit.witness import Witness
from waypost_broker.background import Background
from waypost_broker.config import Config
from waypost_broker.contexts.reads import ContextReads
from waypost_broker.contexts.settings import ContextSettings
from waypost_broker.contexts.writes import ContextWrites
from waypost_broker.discovery.embeddings import Embeddings
from waypost_broker.discovery.search import SkillSearch
from waypost_broker.dispatch.crew import Crew
from waypost_broker.dispatch.dispatcher import Dispatcher
from waypost_broker.dispatch.handoff import Handoff
from waypost_broker.dispatch.intake import Intake
from waypost_broker.dispatch.reports import TaskReports
from waypost_broker.dispatch.routing import Router
from waypost_broker.dispatch.submission import TaskSubmission
from waypost_broker.edges.a2a.grpc import grpc_services
from waypost_broker.edges.a2a.http import http_routes
from waypost_broker.edges.a2a.service import A2AService
from waypost_broker.edges.grpc.server import GrpcServer
from waypost_broker.edges.grpc.session import Session
from waypost_broker.edges.listener import listen
from waypost_broker.edges.mcp.http import McpEndpoint
from waypost_broker.edges.oauth.routes import oauth_routes
from waypost_broker.edges.probes import NodeProbes
from waypost_broker.edges.rest.app import create_app
from waypost_broker.edges.rest.callbacks import callback_route
from waypost_broker.edges.rest.server import HttpServer
from waypost_broker.edges.rest.transfers import TransferRoutes
from waypost_broker.edges.streams.routes import stream_routes
from waypost_broker.edges.studio.routes import STUDIO_PATH, studio_routes
from waypost_broker.extras import importing_extra
from waypost_broker.flows.casting import Casting
from waypost_broker.flows.catalogue import FlowCatalogue
from waypost_broker.flows.checking import Checker
from waypost_broker.flows.drafts import Drafts
from waypost_broker.flows.engines import Engines
from waypost_broker.flows.explanation import Explanation
from waypost_broker.flows.live_calls import LiveCalls
from waypost_broker.flows.opening import Opening
from waypost_broker.flows.publishing import Publishing
from waypost_broker.flows.rehearsal import Rehearsal
from waypost_broker.flows.replay import Replay
from waypost_broker.flows.runner import Runner
from waypost_broker.flows.runs import RunService
from waypost_broker.flows.simulation import Simulator
from waypost_broker.flows.steering import Steering
from waypost_broker.flows.versions import Versions
from waypost_broker.gate.admission import Admission
from waypost_broker.gate.freezes import Freezes
from waypost_broker.gate.gate import Gate
from waypost_broker.gate.identity import Authenticator
from waypost_broker.gate.intents import Intents
from waypost_broker.gate.rates import SharedCount
from waypost_broker.gate.tethers import Tethers
from waypost_broker.hub import Hub
from waypost_broker.jwts.issuer import Issuer
from waypost_broker.jwts.providers import Providers
from waypost_broker.jwts.service import TokenService
from waypost_broker.jwts.verifier import Verifier
from waypost_broker.kafka.loading import connected_to_kafka
from waypost_broker.logs import log
from waypost_broker.net.loading import LazyHttpClient
from waypost_broker.outbound.a2a.callbacks import Callbacks
from waypost_broker.outbound.card_reader import CardReader
from waypost_broker.outbound.mcp.upstreams import McpUpstreams
from waypost_broker.outbound.remote_agents import RemoteAgents
from waypost_broker.schemas.registry import SchemaRegistry
from waypost_broker.schemas.service import SchemaService
from waypost_broker.secrets.keyring import Keyring
from waypost_broker.secrets.rotation import Rotation
from waypost_broker.secrets.service import SecretService
from waypost_broker.secrets.store import Secrets
from waypost_broker.store.backend import Backend
from waypost_broker.store.sqlite import Sqlite
from waypost_broker.store.store import Store
from waypost_broker.store.wakeups import Channel
from waypost_broker.tasks.activity import ActivityService
from waypost_broker.tasks.feed import TaskFeed
from waypost_broker.tasks.ledger import Ledger
from waypost_broker.tasks.lineage import Recalls
from waypost_broker.tasks.reads import TaskReads
from waypost_broker.tasks.recent import RecentEvents
from waypost_broker.tasks.upkeep import TaskUpkeep
from waypost_broker.tasks.waits import Waits
from waypost_broker.tenants.quotas import Quotas
from waypost_broker.tenants.service import TenantService
from waypost_broker.tenants.space import Space
from waypost_broker.tenants.spending import SAVE_SECONDS, Spending
from waypost_broker.tools.calls import ToolCalls
from waypost_broker.tools.catalogue import Catalogue
from waypost_broker.tools.clearance import Clearance
from waypost_broker.tools.effects import Effects
from waypost_broker.tools.intake import ToolIntake
from waypost_broker.tools.links import Links
from waypost_broker.tools.listing import ToolListing
from waypost_broker.tools.reading import ToolReading
from waypost_broker.tools.resolution import Resolution
from waypost_broker.tools.sender import Sender
from waypost_broker.tools.servers import ToolServers
from waypost_broker.tools.verdicts import Verdicts
from waypost_broker.tracing.setup import Hooks, traces
from waypost_broker.typecheck.mapping import check_mapping
from waypost_broker.users.service import UserService
from waypost_broker.webhooks.notices import add_notices
from waypost_broker.webhooks.outbox import WebhookOutbox
from waypost_broker.webhooks.service import WebhookService
from waypost_broker.workers.worker import Ports, Worker

_NO_URL = "http://waypost.invalid"
"""Stands where tokens and cards need a URL. The name is reserved, so it leads to nobody."""


class Embedding(NamedTuple):
    """For a broker inside another program. It serves gRPC at this Unix address, and no HTTP."""

    address: str
    beside: Callable[[Store, Gate], contextlib.AbstractAsyncContextManager[None]]
    """What runs for as long as it serves."""


class _Storage(NamedTuple):
    store: Store
    is_shared: bool
    data_dir: Path
    witness: Witness
    broker_key: PrivateKey
    shared_count: SharedCount | None


class _Core(NamedTuple):
    """What the edges need of the gate and the domain."""

    gate: Gate
    tethers: Tethers
    dispatcher: Dispatcher
    new_crew: Callable[..., Crew]
    cards: Cards
    inliner: Inliner
    issuer: Issuer
    tickets: Tickets
    callbacks: Callbacks
    start: Callable[[], Awaitable[Background]]
    """Begins the work that no call asks for, once the node knows its URL. Gives the node's chores."""


@contextlib.asynccontextmanager
async def serving(
    config: Config,
    worker: Worker | None = None,
    embedding: Embedding | None = None,
    stop: asyncio.Event | None = None,
) -> AsyncIterator[dict[str, str]]:
    """Yields the HTTP and gRPC addresses. The parts stop in the reverse of the order that they are made in.

    It sets `stop` when the node should end of its own accord.
    """
    async with contextlib.AsyncExitStack() as stack:
        model = config.discovery.embedding_model
        embeddings = await Embeddings.load(model) if model else None
        tracing = await stack.enter_async_context(traces(config))
        place = embedding or (worker.ports if worker else listen(config.server))
        if isinstance(place, Ports):
            stack.enter_context(place.listener)
        storage = await _open_storage(config, stack)
        store = storage.store
        core = await _wire_core(config, stack, storage, embeddings, tracing)
        bound, probes = await _open_edges(config, stack, store, core, place, worker)

        chores = await core.start()
        chores.repeat(probes.update_grpc_health, 2)
        if stop and storage.is_shared:
            chores.repeat(lambda: _stop_if_outdated(store, stop), 1)
        if embedding:
            await stack.enter_async_context(embedding.beside(store, core.gate))
        else:
            log.info("studio", url=core.cards.addresses.url + STUDIO_PATH)
        yield bound

        core.tethers.draining.set()
        core.dispatcher.stop_leasing()
        await probes.update_grpc_health()
        await asyncio.sleep(config.server.drain_seconds)
        store.lose_patience(config.server.shutdown_seconds)


async def _open_storage(config: Config, stack: contextlib.AsyncExitStack) -> _Storage:
    shared_count, redis_wakeups = _open_redis(config, stack)
    data_dir = Path(config.storage.data_dir).expanduser()
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        database, wakeups = await _open_database(config)
        store = Store(database, config.limits, config.server.node_lease_seconds)
        stack.push_async_callback(store.close)
        witness = Witness(store, data_dir)
        await store.start(redis_wakeups if config.storage.transaction_pooling else wakeups)
        broker_key = await prepare_credentials(store, data_dir)
    except OSError as error:
        raise Unavailable(f"{error.filename} cannot be used: {error.strerror}.") from None
    return _Storage(store, database.shared, data_dir, witness, broker_key, shared_count)


async def _wire_core(
    config: Config,
    stack: contextlib.AsyncExitStack,
    storage: _Storage,
    embeddings: Embeddings | None,
    tracing: Hooks,
) -> _Core:
    store, _, data_dir, witness, broker_key, shared_count = storage

    # Keys, the log and the ledger
    keyring = Keyring(store, config.secrets.master_key_file, data_dir)
    rotation = Rotation(store, keyring)
    secrets = Secrets(store, keyring)
    notary = Notary(store, witness, broker_key, config.audit.delete_after_seconds)
    stack.push_async_callback(notary.close)
    tethers = Tethers(store)
    hub = Hub(store, tethers)
    schemas = SchemaRegistry(store)
    ledger = Ledger(store)
    ledger.on_step += tracing.on_step
    spending = Spending(store)
    stack.push_async_callback(spending.close)

    # Artifacts
    blobs = await Blobs.open(store, config.artifacts, data_dir)
    tickets = Tickets(store, broker_key, config.artifacts.ticket_seconds)
    artifacts, inliner = ArtifactService(store, blobs), Inliner(store, blobs, tickets, config.limits)
    space = Space(store)
    Handover(store, ledger, blobs, space, config.artifacts)

    # Dispatch, and the agents that the broker calls
    handoff = Handoff(store, schemas)
    freezes = Freezes(store)
    await freezes.refresh()
    dispatcher = Dispatcher(store, ledger, handoff, freezes, config.tasks)
    stack.push_async_callback(dispatcher.close, config.server.shutdown_seconds)
    reports = TaskReports(store, ledger, schemas, keyring, config)
    http_client = LazyHttpClient(broker_key)
    stack.push_async_callback(http_client.close)
    callbacks = Callbacks(store, broker_key, config.server.public_url)
    issuer, providers = Issuer(broker_key, config.identity), Providers(config.identity, http_client)
    stack.push_async_callback(providers.close)
    remote_agents = RemoteAgents(
        store, ledger, dispatcher, reports, http_client, callbacks, inliner, keyring, issuer, config
    )
    stack.push_async_callback(remote_agents.close)
    presence = AgentPresence(store, remote_agents.is_failing)

    # Reads, webhooks, routing and approvals
    intents = Intents(store, config, shared_count)
    recent = RecentEvents(store)
    ledger.on_step.append(recent.note)
    task_reads = TaskReads(store, hub, recent)
    webhook_outbox = WebhookOutbox(store, ledger, task_reads, inliner, broker_key, keyring, config)
    stack.push_async_callback(webhook_outbox.close)
    context_settings = ContextSettings(store, config.limits)
    search = SkillSearch(store, presence.active, embeddings)
    router = Router(search, handoff, config)
    holds = Holds(ledger, config, functools.partial(add_notices, config))
    review, recalls = Review(store, ledger), Recalls(store, ledger)
    stack.push_async_callback(review.close)
    stack.push_async_callback(recalls.close)

    # Tools
    catalogue, links = Catalogue(store, config.limits.cache_bytes), Links(store, secrets)
    upstreams, effects = McpUpstreams(config), Effects(ledger, holds)
    tool_intake, waits = ToolIntake(holds, effects, freezes), Waits(store, ledger, effects.follow)
    stack.push_async_callback(waits.close)
    clearance, verdicts = Clearance(store, catalogue, freezes), Verdicts(effects, config)
    sender = Sender(store, ledger, dispatcher, clearance, links, upstreams, verdicts, config)
    stack.push_async_callback(sender.close)

    # Submission and flows
    versions = Versions(store, config.limits.cache_bytes)
    intake = Intake(holds, freezes, Opening(store, versions).open)
    submission = TaskSubmission(store, ledger, handoff, intake, task_reads, router, keyring, config)
    engines, casting = Engines(store, versions, config.limits), Casting(store, handoff, router, catalogue)
    runner = Runner(ledger, engines, casting, intake, tool_intake, holds, schemas, config)
    runs = RunService(store, versions, engines, submission, task_reads, reports)
    checker, rehearsal = Checker(store, schemas, search, catalogue, config), Rehearsal(casting, schemas)
    drafts = Drafts(checker, versions, config.limits)
    live_calls = LiveCalls(ledger, submission, task_reads, config.limits.idempotency_seconds)

    # The gate finds each RPC among these by its name.
    services = [
        ContextReads(store, schemas, hub),
        ContextWrites(store, schemas, config.limits),
        context_settings,
        intents,
        SchemaService(store, schemas, config.limits, check_mapping),
        Screening(store, schemas),
        AgentService(store, schemas, presence.active, CardReader(http_client, config).read, keyring, config),
        AgentTools(store, schemas),
        CredentialService(store),
        TokenService(store, issuer),
        UserService(store, config, shared_count),
        SecretService(store, secrets, keyring, config.secrets.lease_seconds),
        rotation,
        TenantService(store),
        Quotas(store, ledger, spending),
        submission,
        search,
        task_reads,
        reports,
        TaskFeed(store, hub),
        ActivityService(store),
        WebhookService(store, ledger, keyring, config.webhooks),
        artifacts,
        Transfers(store, blobs, space, tethers, config.artifacts),
        Publishing(store, checker, versions, schemas),
        FlowCatalogue(store, versions, hub),
        Simulator(drafts, rehearsal, live_calls, schemas, config.limits),
        Replay(store, drafts, engines, rehearsal, config.limits),
        runs,
        Steering(store, ledger, versions, engines, runner, runs, schemas, catalogue, config.limits),
        Explanation(store, engines, task_reads, presence.active),
        ApprovalService(store, ledger, review),
        ToolServers(store, catalogue, links, upstreams, secrets, freezes),
        ToolListing(store, catalogue, freezes),
        ToolReading(store, catalogue, links, upstreams, config.limits),
        ToolCalls(store, ledger, catalogue, tool_intake, sender, task_reads, config),
        Resolution(store, ledger, catalogue, config.limits),
        AccessService(store, catalogue, config),
        AuditService(store, notary, witness),
        AuditSearch(store),
        CaseExport(store, notary),
    ]

    certified = Certificates(store, config.server.tls).credential
    authenticator = Authenticator(
        store, config, lambda: issuer.url, Verifier(store, providers).caller, certified
    )
    gate = tracing.new_gate(
        store,
        config,
        authenticator,
        Admission(shared_count),
        intents,
        freezes,
        keyring.fingerprint_key,
        services,
    )

    async def start() -> Background:
        await remote_agents.start()
        webhook_outbox.start()
        review.start()
        recalls.start()
        waits.start()
        await sender.start()
        if config.kafka:
            await stack.enter_async_context(connected_to_kafka(config.kafka, store, gate))

        chores, upkeep = Background(), TaskUpkeep(store, ledger)
        stack.push_async_callback(chores.close)
        chores.repeat(upkeep.fail_overdue, 0.25)
        chores.repeat(upkeep.rescue_orphans, min(1, config.server.node_lease_seconds / 3))
        chores.repeat(upkeep.measure_backlog, 5)
        chores.repeat(context_settings.erase_expired, 1)
        chores.repeat(rotation.reseal, 1)
        chores.repeat(notary.sign_due, config.audit.checkpoint_seconds)
        if keep_seconds := config.audit.erase_after_seconds:
            chores.repeat(Retention(store, keep_seconds).erase_due, min(60, keep_seconds))
        if keep_seconds := config.audit.delete_after_seconds:
            chores.repeat(Deletion(store, notary, config, keep_seconds).delete_due, min(600, keep_seconds))
        chores.repeat(spending.save, SAVE_SECONDS)
        chores.repeat(artifacts.sweep, 1)
        chores.repeat(blobs.review, min(60, config.artifacts.abandoned_seconds))
        chores.repeat(presence.publish, 0.5)
        if embeddings:
            chores.repeat(search.embed_new_skills, 2)
        return chores

    new_crew = functools.partial(Crew, store, dispatcher, presence, issuer)
    cards = Cards(store, schemas, broker_key, config)
    return _Core(gate, tethers, dispatcher, new_crew, cards, inliner, issuer, tickets, callbacks, start)


async def _open_edges(
    config: Config,
    stack: contextlib.AsyncExitStack,
    store: Store,
    core: _Core,
    place: Ports | Embedding,
    worker: Worker | None,
) -> tuple[dict[str, str], NodeProbes]:
    gate, tethers, cards = core.gate, core.tethers, core.cards
    new_session = functools.partial(Session, gate, tethers, core.new_crew, config)
    a2a = A2AService(gate, cards, core.inliner)
    grpc_server = GrpcServer(gate, new_session, grpc_services(a2a, config.a2a.default_agent), config)
    if isinstance(place, Embedding):
        grpc_server.bind_socket(place.address)
        bound, cards.addresses = {"grpc": place.address}, PublicAddresses(_NO_URL, place.address)
    else:
        host, listener = place
        grpc_ports = grpc_server.bind(host)
        scheme = "https" if config.server.tls else "http"
        bound = {"http": f"{scheme}://{host}:{listener.getsockname()[1]}"}
        bound |= {name: f"{host}:{port}" for name, port in grpc_ports.items()}
        cards.addresses = public_addresses(config.server, bound["http"], grpc_ports["grpc"])
    core.issuer.url = core.tickets.public_url = cards.addresses.url
    oauth = oauth_routes(gate, core.issuer.url, config)
    probes = NodeProbes(store, tethers, grpc_server, worker)
    transfers = TransferRoutes(gate, core.tickets, config.artifacts)
    mcp = McpEndpoint(gate, tethers, config, cards.addresses.url)
    stack.push_async_callback(mcp.close)
    protocols = [callback_route(gate, core.callbacks), *oauth, *http_routes(a2a, config), *mcp.routes]
    for_browsers = [*stream_routes(gate, tethers, config), *studio_routes(gate, config)]
    http_app = create_app(gate, config, probes, transfers, [*protocols, *for_browsers])
    if isinstance(place, Ports):
        http_server = HttpServer(http_app, place.listener, config.server.tls, config.server.shutdown_seconds)
        await http_server.start()
        stack.push_async_callback(http_server.stop)
    await grpc_server.start()
    stack.push_async_callback(grpc_server.stop)
    stack.push_async_callback(tethers.close)
    return bound, probes


async def _stop_if_outdated(store: Store, stop: asyncio.Event) -> None:
    """It would otherwise stay ready, and fail every write to a table that has changed."""
    if not stop.is_set() and await store.is_outdated():
        log.warning("node_outdated")
        stop.set()


async def _open_database(config: Config) -> tuple[Backend, Channel | None]:
    if config.storage.database_url:
        from waypost_broker.store.postgres import Postgres

        postgres = await Postgres.open(config.storage.database_url, config.storage.transaction_pooling)
        return postgres, postgres.wakeups
    return Sqlite(config.storage.sqlite_file), None


def _open_redis(
    config: Config, stack: contextlib.AsyncExitStack
) -> tuple[SharedCount | None, Channel | None]:
    if not config.redis.url:
        return None, None
    with importing_extra("redis", "redis.url"):
        from waypost_broker.redis_link import RedisLink
    redis = RedisLink(config.redis)
    stack.push_async_callback(redis.close)
    return redis.count, redis.wakeups
