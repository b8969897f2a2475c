"""Who may use each RPC and route. It is written out, and never read from the protos, so the two can disagree.

A new RPC needs one line in RPCS. Its request gets the owner's real id in each field that `World.ids` names,
such as `task_id`. Other fields go in the line, where "{secret}" stands for such an id and "" leaves one out.
"""

from typing import NamedTuple

ROLES = ("admin", "author", "approver", "auditor", "agent", "enrolment", "task")


class Rule(NamedTuple):
    roles: set[str]
    foreign: str
    """What another tenant's administrator gets."""
    fields: dict
    broker_wide: bool = False
    signed: bool = False
    """If so, an agent with every grant stands in for the administrator."""
    destroys: bool = False
    with_grant: str = ""
    """A role that may call it only with a grant."""


def _rule(foreign, roles, fields, **flags):
    flags |= {name: fields.pop(name) for name in ("signed", "destroys", "with_grant") if name in fields}
    return Rule({"admin", *roles.split()}, foreign, fields, **flags)


def hidden(roles="", /, **fields):
    """For another tenant, what the request names is not there."""
    return _rule("NOT_FOUND", roles, fields)


def apart(roles="", /, **fields):
    """Another tenant succeeds, among its own records."""
    return _rule("OK", roles, fields)


def refused(reason, roles="", /, **fields):
    return _rule(reason, roles, fields)


def broker_wide(roles="", /, **fields):
    return _rule("PERMISSION_DENIED", roles, fields, broker_wide=True)


READERS = "agent author auditor"
ANY_FLOW = b'{"flow_id": "{spare_flow}", "nodes": [{"node_id": "only"}]}'
ANSWER = {"parts": [{"text": "yes"}]}

RPCS = {
    "GenerateContextId": apart("agent", domain="reserved"),
    "CreateContext": hidden("agent", data=b"{}", context_id=""),
    "GetContext": hidden("agent"),
    "ReplaceContext": hidden("agent", version=1, data=b"{}", schema_id=""),
    "PatchContext": hidden("agent", version=1, patch=b"{}", schema_id=""),
    "UpdateContextSettings": hidden("agent", readers=["*"]),
    "DeleteContext": hidden("agent", destroys=True),
    "ListContextVersions": hidden("agent"),
    "WatchContext": hidden("agent", after=0),
    "ListContexts": apart("agent", schema_id=""),
    "ListIntents": apart("agent"),
    "RegisterSchema": apart("agent", document=b'{"type": "{spare_schema}", "json_schema": {}}'),
    "ValidateSchema": hidden("agent author", data=b"{}"),
    "CompareSchemas": hidden("agent author", old_schema_id="{schema_id}", new_schema_id="{schema_id}"),
    "ScreenSecrets": hidden("agent author", findings=b"[]", context_id=""),
    "GetSchema": hidden(READERS),
    "ListSchemas": apart(READERS),
    "RegisterAgent": apart("agent enrolment", agent_type="{spare_agent}", description="taken over"),
    "GetAgent": hidden(READERS),
    "ListAgents": apart(READERS),
    "ListAgentTools": apart(READERS),
    "AddKey": hidden("agent", public_key="{spare_key}"),
    "CreateToken": hidden(kind="CREDENTIAL_KIND_AGENT_TOKEN", principal="{agent_type}"),
    "CreateTaskToken": hidden("agent", attempt=1),
    "CreateOauthClient": hidden(),
    "RevokeCredential": hidden("agent author approver auditor", destroys=True),
    "ListCredentials": apart("agent", principal="{agent_type}"),
    "GetCaller": apart("agent author approver auditor enrolment"),
    "GetBrokerKeys": apart("agent"),
    "SaveUser": apart(name="{user}", roles=["admin"]),
    "ListUsers": apart(),
    "PutSecret": apart(name="{spare_secret}", value="taken over"),
    "ListSecrets": apart(),
    "DeleteSecret": hidden(name="{secret}", destroys=True),
    "FetchSecret": hidden("agent", name="{secret}", signed=True),
    "ListMasterKeys": broker_wide(),
    "RotateMasterKey": broker_wide(),
    "CreateTenant": broker_wide(name="{tenant}"),
    "GetTenant": broker_wide(name="{tenant}"),
    "ListTenants": broker_wide(),
    "UpdateTenant": broker_wide(name="{tenant}", quotas={"open_tasks": 0}),
    "CreateTenantToken": broker_wide(name="{tenant}"),
    "GetUsage": broker_wide("auditor", tenant="{tenant}"),
    "GetActivity": apart("auditor"),
    "SubmitTask": hidden("agent", schema_id=""),
    "ExecuteContext": hidden("agent", deadline_seconds=0.01),
    "WatchTasks": apart("agent auditor", context_id="", from_start=True),
    "GetTask": hidden("agent auditor"),
    "ListTasks": apart("agent auditor", context_id="", count=True),
    "WatchTask": hidden("agent auditor"),
    "CancelTask": hidden("agent"),
    "ResumeTask": hidden("agent", message=ANSWER),
    "ReportTask": hidden("agent", attempt=1, progress=ANSWER),
    "CreateWebhook": hidden("agent", webhook={"url": "{webhook_url}"}),
    "GetWebhook": hidden("agent"),
    "ListWebhooks": hidden("agent"),
    "DeleteWebhook": hidden("agent", destroys=True),
    "PublishFlow": apart("author", document=ANY_FLOW),
    "CheckFlow": apart("author", document=ANY_FLOW),
    "GetFlowSchema": apart(READERS),
    "GetFlow": hidden(READERS),
    "ListFlows": apart(READERS),
    "ListFlowVersions": hidden("author auditor"),
    "ReleaseFlow": hidden("author", version=1),
    "RollBackFlow": hidden("author"),
    "WatchFlow": hidden(READERS),
    "SimulateFlow": hidden("author"),
    "ReplayFlow": hidden("author"),
    "StartRun": hidden("agent author", context_id=""),
    "GetRun": hidden(READERS),
    "ListRuns": apart(READERS),
    "WatchRun": hidden(READERS),
    "CancelRun": hidden("agent author", destroys=True),
    "ExplainRun": hidden(READERS),
    "RetryNode": hidden(reason="to see"),
    "SkipNode": hidden(reason="to see"),
    "CancelNode": hidden(reason="to see"),
    "ListApprovals": apart("approver auditor", with_grant="agent"),
    "GetApproval": hidden("approver auditor", with_grant="agent"),
    "Approve": hidden("approver"),
    "Reject": hidden("approver"),
    "DeliverDecision": hidden(
        with_grant="agent", decision="APPROVAL_STATE_APPROVED", approver="dana", input_hash="0"
    ),
    "RegisterToolServer": apart(name="spare", url="{tool_url}", secret=""),
    "GetToolServer": hidden("auditor", name="{server}"),
    "ListToolServers": apart("auditor"),
    "DeleteToolServer": hidden(name="{server}", destroys=True),
    "SetToolPolicy": hidden(name="{tool}", policy={}),
    "ListTools": apart(READERS),
    "ListResources": apart("agent"),
    "ReadResource": hidden("agent", uri="{resource}"),
    "ListPrompts": apart("agent"),
    "GetPrompt": hidden("agent", name="{prompt_name}"),
    "CompleteArgument": hidden("agent", prompt="{prompt_name}"),
    "CallTool": hidden("agent", name="{tool}", arguments=b"{}"),
    "GetToolCall": hidden("agent auditor"),
    "ListEffects": apart("approver auditor"),
    "ResolveToolCall": hidden("approver", resolution="RESOLUTION_DONE"),
    "UpdateGrants": hidden(add=["secret:*"]),
    "Freeze": hidden(target="{agent_type}", destroys=True),
    "Thaw": hidden(target="frozen_agent"),
    "ListFreezes": apart("auditor"),
    "SearchSkills": apart("agent author", skill="{agent_type}"),
    "UploadArtifact": apart("agent", content=b"the outsider's"),
    "DownloadArtifact": hidden("agent approver auditor"),
    "GetArtifact": hidden("agent approver auditor"),
    "ListArtifacts": apart("agent auditor", task_id=""),
    "UpdateArtifact": hidden("agent", readers=["*"]),
    "DeleteArtifact": hidden("agent", destroys=True),
    "SearchAudit": apart("auditor", task_id=""),
    "SearchAuditEvents": apart("auditor", page_size=1000),
    "CheckpointLog": apart("auditor"),
    "VerifyLog": apart("auditor"),
    "ExportCase": hidden("auditor", payloads=True),
}

PUBLIC_RPCS = {"SignIn", "CreateAccessToken"}

TASK_TOKEN_RPCS = {
    *(
        "GetCaller",
        "GetBrokerKeys",
        "CreateTaskToken",
        "GetAgent",
        "SearchSkills",
        "GetSchema",
        "ScreenSecrets",
    ),
    *("SubmitTask", "ExecuteContext", "GetTask", "WatchTask", "CancelTask", "ResumeTask", "ReportTask"),
    *("StartRun", "GetRun", "WatchRun", "CancelRun", "ExplainRun"),
    *("CreateWebhook", "GetWebhook", "ListWebhooks", "DeleteWebhook"),
    *("ListTools", "ListAgentTools", "CallTool", "GetToolCall", "ListResources", "ReadResource"),
    *("ListPrompts", "GetPrompt", "CompleteArgument"),
    *("UploadArtifact", "DownloadArtifact", "GetArtifact", "ListArtifacts"),
    *("UpdateArtifact", "DeleteArtifact"),
}
"""Each must keep a task's token to that task and its children."""

for name in TASK_TOKEN_RPCS:
    RPCS[name].roles.add("task")

A2A_ROLES = {
    "GetExtendedAgentCard": f"{READERS} task",
    "SendMessage": "agent task",
    "SendStreamingMessage": "agent task",
    "SubscribeToTask": "agent auditor task",
    "GetTask": "agent auditor task",
    "ListTasks": "agent auditor",
    "CreateTaskPushNotificationConfig": "agent task",
    "GetTaskPushNotificationConfig": "agent task",
    "ListTaskPushNotificationConfigs": "agent task",
    "DeleteTaskPushNotificationConfig": "agent task",
    "CancelTask": "agent task",
}

MCP_ROLES = {
    "tools/list": "agent task",
    "tools/call": "agent task",
    "resources/list": "agent task",
    "resources/templates/list": "agent task",
    "resources/read": "agent task",
    "prompts/list": "agent task",
    "prompts/get": "agent task",
    "completion/complete": "agent task",
}
MCP_ROUTES = ("/mcp", "/mcp/", "/mcp/{server}")

CARD_ROUTES = {
    f"{prefix}/.well-known/{name}"
    for prefix in ("", "/a2a", "/a2a/{agent_type}")
    for name in ("agent-card.json", "agent.json")
}
OAUTH_METADATA_ROUTES = {
    "/.well-known/oauth-authorization-server",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/oauth-protected-resource/mcp/{server}",
}
PUBLIC_ROUTES = {"/healthz", "/readyz", "/metrics", "/openapi.json", "/.well-known/jwks.json", *CARD_ROUTES}
PUBLIC_ROUTES |= OAUTH_METADATA_ROUTES
PUBLIC_SERVICES = {"grpc.health.v1.Health", "grpc.reflection.v1alpha.ServerReflection"}

OTHER_DOORS = {
    "/waypost.v1.SessionService/Session": "test_only_its_own_agent_gets_tasks_from_a_session",
    "a2a.v1.A2AService": "test_each_a2a_operation",
    "lf.a2a.v1.A2AService": "test_each_a2a_operation",
    "/a2a/{rest:path}": "test_each_a2a_operation",
    **dict.fromkeys(MCP_ROUTES, "test_each_mcp_operation"),
    "/oauth/token": "test_only_a_clients_secret_gets_a_token_and_only_for_its_tenant",
    "/oauth/authorize": "test_only_a_clients_secret_gets_a_token_and_only_for_its_tenant",
    "/v1/streams": "test_a_socket_opens_only_for_a_credential",
    **dict.fromkeys(("/", "/studio", "/studio/{file:path}"), "test_studios_page_is_the_same_for_everyone"),
    "/v1/callbacks/{task_id}": "test_no_credential_of_a_caller_opens_a_callback",
}
"""Each route, gRPC method or gRPC service that is not an RPC above, and its test in test_other_doors.py."""
