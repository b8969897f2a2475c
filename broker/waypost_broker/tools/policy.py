"""A tool's policy, and what it makes of one call's arguments."""

from decimal import Decimal
from typing import Any

from waypost.v1 import tools_pb2 as pb
from waypost.v1.approvals_pb2 import ApprovalPolicy
from waypost_broker import checks, payloads
from waypost_broker.approvals.policy import admit_policy
from waypost_broker.expressions.language import Expression, ExpressionError, compile_expression
from waypost_broker.expressions.values import MISSING, decode
from waypost_broker.gate import grants
from waypost_broker.tools.upstream import Json
from waypost_broker.typecheck.mapping import Sources, check_expression

MAX_SECONDS = 3600
MADE_UP = "~"
"""Starts the keys that the broker makes for calls that need an approval and have no business key."""


class Policy:
    def __init__(self, written: pb.ToolPolicy) -> None:
        self.written = written
        self._key = _compile(written.business_key, "business_key")
        self._when = _compile(written.approval.when, "approval.when")

    def check(self, input_schema: Json) -> None:
        written, sources = self.written, Sources({("arguments",): input_schema})
        admit_policy(written.approval, in_flow=True)
        grants.admit_scopes(written.scopes, "policy.scopes")
        checks.within(written.timeout_seconds, "policy.timeout_seconds", MAX_SECONDS)
        for expression, field, kind in (
            (self._key, "business_key", ""),
            (self._when, "approval.when", "boolean"),
        ):
            if not expression:
                continue
            if not expression.references or any(
                read.path[0] != "arguments" for read in expression.references
            ):
                raise checks.invalid(f"policy.{field}", "must read $.arguments, and nothing else")
            for finding in check_expression(sources, expression, kind):
                raise checks.invalid(
                    f"policy.{field}", f"has a fault at column {finding.column}: {finding.message}"
                )

    def approval(self, arguments: bytes) -> ApprovalPolicy | None:
        if not self.written.HasField("approval"):
            return None
        try:
            is_needed = not self._when or self._when.holds(lambda _: decode(arguments))
        except ExpressionError:
            # Leaving out an amount must not be a way around the approval.
            is_needed = True
        return self.written.approval if is_needed else None

    def business_key(self, arguments: bytes, given: str) -> str:
        key = given
        if self._key:
            try:
                key = _as_key(self._key.evaluate(lambda _: decode(arguments)))
            except ExpressionError as error:
                raise checks.invalid("arguments", f"give no business key: {error.message}") from None
            if not key:
                raise checks.invalid("arguments", f"give no business key, which is {self._key.text}")
            if given not in ("", key):
                raise checks.invalid("business_key", f"is made from the arguments, as {self._key.text}")
        if self.written.require_business_key:
            checks.required(key, "business_key")
        if key.startswith(MADE_UP):
            raise checks.invalid("business_key", f"may not start with {MADE_UP}")
        return checks.text(key, "business_key", 255)


def _compile(text: str, field: str) -> Expression | None:
    try:
        return compile_expression(text) if text else None
    except ExpressionError as error:
        raise checks.invalid(
            f"policy.{field}", f"has a fault at column {error.column}: {error.message}"
        ) from None


def _as_key(value: Any) -> str:
    """7, 7.0 and "7" are one key, since a server may well take them for one order."""
    if value is None or value is MISSING:
        return ""
    if isinstance(value, Decimal) and abs(value.adjusted()) < 255 and value == (whole := int(value)):
        value = whole
    if isinstance(value, list):
        return payloads.canonical(list(map(_as_key, value))).decode()
    return value.strip() if isinstance(value, str) else payloads.canonical(value).decode()
