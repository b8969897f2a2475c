"""Short ways to write JSON Schema."""


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}
