from tests.trust.fixtures import agent, wire  # noqa: F401
