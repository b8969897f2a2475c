"""The RPCs that keep users and sign them in."""

import contextlib
from hashlib import blake2b

from msgspec.structs import replace

from waypost.errors import RateLimited, Unauthenticated
from waypost.v1 import credentials_pb2
from waypost.v1 import users_pb2 as pb
from waypost_broker import checks, clock, payloads
from waypost_broker.agents import credentials, keys
from waypost_broker.config import Config
from waypost_broker.gate import grants
from waypost_broker.gate.call import DEFAULT_TENANT, Call
from waypost_broker.gate.identity import USER_ROLES
from waypost_broker.gate.rates import RateLimiter, SharedCount
from waypost_broker.gate.tenancy import find_tenant, suspended
from waypost_broker.store.change import Change, Conflict
from waypost_broker.store.rows import CredentialRow, Event, UserRow
from waypost_broker.store.store import Store
from waypost_broker.users.passwords import Passwords

_SESSION_SECONDS = 12 * 3600
_MIN_PASSWORD_LENGTH = 12
_SIGN_INS_A_SECOND, _SIGN_INS_AT_ONCE = 0.2, 10


class UserService:
    def __init__(self, store: Store, config: Config, shared: SharedCount | None) -> None:
        self._store = store
        self._intents = config.all_intents
        self._passwords = Passwords()
        self._guesses = RateLimiter("sign_in", shared, _SIGN_INS_A_SECOND, _SIGN_INS_AT_ONCE)

    async def save_user(self, call: Call, request: pb.SaveUserRequest) -> pb.User:
        password, request.password = request.password, ""
        # The receipt must not keep a quick hash of the password.
        call.fingerprint = blake2b(b"SaveUser" + request.SerializeToString(), digest_size=16).digest()
        tenant, name, actor = call.caller.tenant, _name(request.name), call.caller.name
        roles = checks.few(request.roles, "roles")
        if unknown := [role for role in roles if role not in USER_ROLES]:
            raise checks.invalid("roles", f"takes {', '.join(USER_ROLES)}, not {checks.quoted(unknown[0])}")
        if 0 < len(checks.text(password, "password", 1000)) < _MIN_PASSWORD_LENGTH:
            raise checks.invalid("password", f"needs at least {_MIN_PASSWORD_LENGTH} characters")
        granted = grants.admit(request.grants, self._intents) if checks.given(request, ["grants"]) else None
        password_hash = password and await self._passwords.hash(password)
        while True:
            known = await self._store.get(UserRow, tenant, name) or UserRow(tenant, name, 0, clock.now())
            user = replace(
                known,
                roles=checks.required(roles or known.roles, "roles"),
                password_hash=password_hash or known.password_hash,
                disabled=int(request.disabled) if request.HasField("disabled") else known.disabled,
                grants=known.grants if granted is None else granted,
            )
            if user == known:
                return _view(user)
            user.revision += 1
            record = payloads.encode(
                {
                    "roles": user.roles,
                    "grants": user.grants,
                    "disabled": bool(user.disabled),
                    "new_password": bool(password),
                }
            )
            change = Change(
                [user], [Event(tenant, f"user/{name}", user.revision, "saved", actor, clock.now(), record)]
            )
            for token in await self._store.rows(
                CredentialRow, "live_user_tokens", tenant=tenant, principal=f"user:{name}", now=clock.now()
            ):
                change.extend(keys.revocation(token, actor)[1])
            try:
                await call.commit(change, _view(user))
            except Conflict:
                continue
            return _view(user)

    async def list_users(self, call: Call, request: pb.ListUsersRequest) -> pb.ListUsersResponse:
        size = checks.page_size(request)
        rows = await self._store.rows(
            UserRow, "list_users", tenant=call.caller.tenant, after=request.page_token, limit=size + 1
        )
        rows, token = checks.page(rows, size, lambda row: row.name, UserRow.weight)
        return pb.ListUsersResponse(users=map(_view, rows), next_page_token=token)

    async def sign_in(self, call: Call, request: pb.SignInRequest) -> credentials_pb2.CreateTokenResponse:
        tenant = checks.text(request.tenant, "tenant", 255).strip().lower() or DEFAULT_TENANT
        name = _name(request.name)
        if wait := await self._guesses.wait_for(tenant, name):
            message = f"There have been too many sign-ins as {name}. Try again."
            raise RateLimited(
                message, limit="sign_ins_per_second", maximum=_SIGN_INS_A_SECOND, retry_after_seconds=wait
            )
        password, user = (
            checks.text(request.password, "password", 1000),
            await self._store.get(UserRow, tenant, name),
        )
        if (
            await self._passwords.matches(password, user.password_hash if user else "")
            and user
            and not user.disabled
        ):
            if (await find_tenant(self._store, tenant)).suspended:
                raise suspended(tenant)
            token = keys.new_token()
            row = keys.token_row(token, tenant, "user_token", f"user:{name}", clock.after(_SESSION_SECONDS))
            change = keys.recorded(row, "added", row.principal)
            change.confirms.append(user)
            with contextlib.suppress(Conflict):
                await self._store.commit(change)
                return credentials_pb2.CreateTokenResponse(credential=credentials.view(row), token=token)
        raise Unauthenticated("The tenant, the name or the password is wrong, or the account is disabled.")


def _name(given: str) -> str:
    name = checks.required(checks.account_name(given), "name")
    if not checks.is_principal(f"user:{name}"):
        raise checks.invalid("name", "takes up to 128 letters, digits, '_', '.', '@' and '-'")
    return name


def _view(user: UserRow) -> pb.User:
    return pb.User(
        name=user.name,
        roles=user.roles,
        disabled=bool(user.disabled),
        has_password=bool(user.password_hash),
        created_at=clock.timestamp(user.created_at),
        grants=user.grants,
    )
