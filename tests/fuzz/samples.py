"""One good input for each parser, which uses as much of its format as it can. Nothing dials their URLs."""

URL = "http://127.0.0.1:1/a"

FIELD_SCHEMA = {
    "type": "order_v1",
    "description": "订单",
    "additional_fields": False,
    "fields": [
        {"name": "code", "type": "string", "required": True, "pattern": r"^[A-Z]{2}-\d+$", "max_length": 12},
        {"name": "answer", "type": "string", "enum": ["yes", "no", "on"], "default": "no", "nullable": True},
        {"name": "day", "type": "string", "format": "date"},
        {"name": "price", "type": "number", "min": 0.5, "max": 100},
        {"name": "tags", "type": "array", "items": "string", "min_items": 1},
        {"name": "buyer", "type": "object", "fields": [{"name": "age", "type": "integer", "min": 18}]},
    ],
}
JSON_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "Tree",
    "$defs": {"size": {"type": "number", "multipleOf": 0.5, "exclusiveMinimum": 0, "maximum": 9}},
    "type": "object",
    "required": ["size", "name", "pair"],
    "minProperties": 1,
    "properties": {
        "size": {"$ref": "#/$defs/size"},
        "name": {"anyOf": [{"type": "string", "minLength": 2, "pattern": "^(a|b)+$"}, {"const": 1}]},
        "pair": {"type": "array", "prefixItems": [{"enum": [1, "a"]}], "minItems": 2, "uniqueItems": True},
        "children": {"type": "array", "items": {"$ref": "#"}, "default": []},
    },
    "patternProperties": {"^x-": {"not": {"type": "null"}}},
}
FLOW = {
    "flow_id": "review",
    "description": "审核",
    "nodes": [
        {
            "node_id": "draft",
            "agent_type": "writer",
            "retry": "retry(3, 5000)",
            "timeout_seconds": 10,
            "input_mapping": {"topic": "$.input.topic", "tone": {"const": "dry"}, "n": {"expr": "1 + 2"}},
            "conditions": [
                {"when": "$.input.n > 1", "then": {"input_mapping": {"tone": "no"}}, "priority": 1}
            ],
        },
        {"node_id": "check", "skill": "review", "join": "any", "context_mapping": {"seen": "$.check.output"}},
        {
            "node_id": "pay",
            "tool": "erp__pay",
            "approval": {"when": "$.input.n > 9", "approvers": ["user:dana"]},
        },
        {"node_id": "mend"},
    ],
    "edges": [
        {"from": "draft", "to": "check", "filter": {"exclude": ["notes"]}},
        {"from": "check", "to": "draft", "when": "!$.check.output.good", "max_rounds": 3},
        {"from": "check", "to": "pay", "on_error": "retry(2, 10)", "when": "$.check.output.good"},
        {"from": "pay", "to": "mend", "on_rejected": True},
    ],
    "result_mapping": {"paid": {"expr": "default($.pay.output.paid, 0)"}},
    "stop": {"max_rounds": 5, "token_budget": 100, "timeout_seconds": 60, "required_approvals": ["draft"]},
}
CONFIG = {
    "server": {"host": "127.0.0.1", "port": 8080, "dev": False, "keepalive_seconds": 1.5, "public_url": URL},
    "storage": {"type": "sqlite", "data_dir": "~/data", "sqlite": {"path": "a.db"}},
    "identity": {
        "providers": {
            "corp": {"issuer": URL, "audience": ["w"], "jwks_url": URL, "groups": {"a": {"roles": ["admin"]}}}
        }
    },
    "logging": {"level": "info"},
    "limits": {"context_calls_per_second": 5, "document_bytes": 4096},
    "webhooks": {"allowed_private_hosts": ["127.0.0.1", "127.0.0.0/8"]},
    "approvals": {"notify_url": URL, "notify_token": "abc", "timeout_seconds": 60},
    "audit": {"erase_after_seconds": 60, "delete_after_seconds": 120},
    "kafka": {"bootstrap_servers": ["127.0.0.1:1"], "task_topic": "tasks", "client": {"linger.ms": 5}},
    "intents": {"cheap": {"steps": ["cache"], "quota_per_second": 2}},
}
_SKILLS = [{"id": "greet", "name": "问候", "description": "Greets.", "tags": ["a"], "examples": ["hi"]}]
CARD = {
    "name": "greeter",
    "description": "Greets.",
    "version": "1.0",
    "supportedInterfaces": [
        {"url": "127.0.0.1:1", "protocolBinding": "GRPC", "protocolVersion": "1.0"},
        {"url": URL, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
    ],
    "capabilities": {
        "streaming": True,
        "extensions": [{"uri": "urn:a", "required": True, "params": {"a": 1}}],
    },
    "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "bearer"}}},
    "defaultInputModes": ["text/plain"],
    "skills": _SKILLS,
}
OLD_CARD = {
    "name": "greeter",
    "protocolVersion": "0.3.0",
    "url": URL,
    "preferredTransport": "JSONRPC",
    "additionalInterfaces": [{"url": URL, "transport": "HTTP+JSON"}],
    "supportsAuthenticatedExtendedCard": True,
    "capabilities": {"streaming": True},
    "securitySchemes": {
        "key": {"type": "apiKey", "in": "header", "name": "K"},
        "o": {"type": "oauth2", "flows": {}},
    },
    "security": [{"key": ["a"]}],
    "skills": [_SKILLS[0] | {"security": [{"key": []}]}],
}
A2A_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "SendMessage",
    "params": {
        "message": {
            "messageId": "m",
            "role": "ROLE_USER",
            "parts": [
                {"text": "hi", "metadata": {"a": 1.5}},
                {"data": {"n": 1}},
                {"raw": "aGk=", "filename": "a"},
            ],
            "extensions": ["urn:a"],
        },
        "configuration": {
            "historyLength": 1,
            "returnImmediately": True,
            "acceptedOutputModes": ["text/plain"],
        },
    },
}
A2A_LIST = A2A_CALL | {
    "method": "ListTasks",
    "params": {"status": "TASK_STATE_WORKING", "pageSize": 5, "statusTimestampAfter": "2030-01-31T12:00:00Z"},
}
OLD_A2A_CALL = A2A_CALL | {
    "method": "message/send",
    "params": {
        "message": {
            "kind": "message",
            "messageId": "m",
            "role": "user",
            "parts": [
                {"kind": "text", "text": "hi", "metadata": {"a": 1}},
                {"kind": "data", "data": {"n": 1}},
                {"kind": "file", "file": {"bytes": "aGk=", "name": "a"}},
            ],
        },
        "configuration": {"historyLength": 1, "blocking": True},
    },
}
SUBMISSION = {
    "agent_type": "a",
    "input": {"n": 1.5},
    "context_version": 1,
    "deadline_seconds": 2.5,
    "message": {"role": "user", "parts": [{"text": "hi"}, {"raw": "aGk="}, {"data": [1]}]},
    "webhook": {"retry_at": "2030-01-31T12:00:00Z"},
}
