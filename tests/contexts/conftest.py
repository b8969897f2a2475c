from tests.trust.fixtures import agent, two_nodes, wire  # noqa: F401
