"""What the gateway must know to bridge MCP's revisions, towards servers and towards clients."""

QUESTIONS = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
"""What a server may ask of a client, and the capability that each needs."""

OLDER_RESOURCE_NOT_FOUND = -32002
