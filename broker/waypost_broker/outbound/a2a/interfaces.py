"""Which of a card's interfaces the broker can call, and which it prefers."""

from a2a.types import a2a_pb2 as a2a

from waypost_broker.a2a.versions import CURRENT, LEGACY

JSONRPC, REST, GRPC = "JSONRPC", "HTTP+JSON", "GRPC"


def spoken_version(interface: a2a.AgentInterface) -> str:
    """Empty for one that the broker does not speak."""
    major = interface.protocol_version.lower().removeprefix("v").partition(".")[0]
    return {"": CURRENT, "1": CURRENT, "0": LEGACY}.get(major, "")


def usable(card: a2a.AgentCard) -> list[a2a.AgentInterface]:
    """In the card's order of preference, but 1.0 first, since 0.3 cannot carry all that a caller can say."""
    known = [
        a2a.AgentInterface(
            url=offer.url, tenant=offer.tenant, protocol_binding=binding, protocol_version=version
        )
        for offer in card.supported_interfaces
        if (binding := offer.protocol_binding.upper().replace("JSON-RPC", JSONRPC)) in (JSONRPC, REST, GRPC)
        and (version := spoken_version(offer))
    ]
    return sorted(known, key=lambda interface: interface.protocol_version != CURRENT)
