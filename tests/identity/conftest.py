from tests.flows.conftest import team  # noqa: F401
from tests.trust.fixtures import two_nodes, wire  # noqa: F401
