from tests.tasks.conftest import nodes, stage, two_brokers  # noqa: F401
