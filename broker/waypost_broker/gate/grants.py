"""What a caller may do beyond its roles. Whatever no grant names is denied."""

import re
from collections.abc import Collection, Iterable, Sequence

from waypost.errors import PermissionDenied, TooLarge
from waypost_broker import checks
from waypost_broker.gate.call import Caller
from waypost_broker.store.rows import AgentRow
from waypost_broker.store.store import Store

EVERYTHING = ("*",)
"""An administrator's grants, and scopes."""

_KINDS = ("tool", "resource", "prompt", "secret", "approver", "flow", "follow", "scope", "intent")
_GRANT = re.compile(r"[a-z]+:(?=.)[^\s*\0]{0,500}\*?")
_SCOPE = re.compile(r"[!#-)+-\[\]-~]{1,128}")
_MAX_GRANTS = 1000


def admit(grants: Sequence[str], intents: Collection[str], field: str = "grants") -> tuple[str, ...]:
    if len(grants) > _MAX_GRANTS:
        raise TooLarge(f"`{field}` has over {_MAX_GRANTS} entries.", limit="grants", maximum=_MAX_GRANTS)
    for grant in grants:
        kind, _, name = grant.partition(":")
        if kind not in _KINDS or not _GRANT.fullmatch(grant):
            shape = f"KIND:NAME, with a * only at the end and a kind of {', '.join(_KINDS)}"
            raise checks.invalid(field, f"takes {shape}, not {checks.quoted(grant)}")
        if kind == "intent" and name not in intents:
            known = ", ".join(f"intent:{intent}" for intent in intents)
            raise checks.invalid(field, f"takes {known}, not {checks.quoted(grant)}")
        if kind == "scope":
            admit_scopes([name], field)
    return tuple(dict.fromkeys(grants))


def admit_scopes(scopes: Sequence[str], field: str) -> tuple[str, ...]:
    for scope in checks.few(scopes, field):
        if not _SCOPE.fullmatch(scope):
            shape = "scopes of up to 128 ASCII characters with no space, quote or *"
            raise checks.invalid(field, f"takes {shape}, not {checks.quoted(scope)}")
    return tuple(dict.fromkeys(scopes))


def is_scope(text: str) -> bool:
    return bool(_SCOPE.fullmatch(text))


def allows(grants: Iterable[str], wanted: str) -> bool:
    return any(grant == wanted or (grant[-1] == "*" and wanted.startswith(grant[:-1])) for grant in grants)


async def held_by(store: Store, caller: Caller) -> tuple[str, ...]:
    """An agent's are read anew for each call, because its session outlasts a change to them."""
    if caller.is_admin:
        return EVERYTHING
    if caller.is_person:
        return caller.grants
    agent = await store.cached(AgentRow, caller.tenant, caller.name)
    return agent.grants if agent else ()


async def require(store: Store, caller: Caller, wanted: str) -> None:
    if not allows(await held_by(store, caller), wanted):
        raise PermissionDenied(f"{caller.name} lacks the grant {checks.quoted(wanted)}.", grant=wanted)


async def own_scopes(store: Store, caller: Caller) -> tuple[str, ...]:
    """Those that it has when it acts for no task."""
    grants = await held_by(store, caller)
    if grants != EVERYTHING:
        grants = tuple(grant.removeprefix("scope:") for grant in grants if grant.startswith("scope:"))
    return common(grants, caller.scopes)


def common(scopes: tuple[str, ...], limit: tuple[str, ...]) -> tuple[str, ...]:
    if limit == EVERYTHING:
        return scopes
    return limit if scopes == EVERYTHING else tuple(scope for scope in scopes if scope in limit)


def narrowed(scopes: tuple[str, ...], asked: Sequence[str]) -> tuple[str, ...]:
    """Raises if more is asked for than is held."""
    wanted = admit_scopes(asked, "scope")
    if missing := [scope for scope in wanted if not allows(scopes, scope)]:
        raise PermissionDenied(
            f"The caller does not hold {', '.join(missing)}. Scopes can only be narrowed.", scopes=missing
        )
    return wanted


def is_narrowed(caller: Caller) -> bool:
    """Whether its holder could have started work that this credential does not reach."""
    if caller.viewer is None or caller.scopes == EVERYTHING:
        return False
    held = (grant.removeprefix("scope:") for grant in caller.grants if grant.startswith("scope:"))
    return not caller.is_person or any(scope not in caller.scopes for scope in held)
