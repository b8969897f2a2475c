"""The blocks that no test of this folder runs. test_names.py still checks their commands and flags."""

from tests.docs.pages import PAGES

PAGES_RUN_ELSEWHERE = {"docs/getting-started.md": "tests/walk"}

_REASONS = {
    "They need Docker or Kubernetes": [
        ("docs/deploy.md", "docker build"),
        ("docs/deploy.md", "docker compose up"),
        ("docs/deploy.md", "kubectl"),
    ],
    "It installs packages, which tests/install does": [("docs/install.md", "pip install")],
    "They run the tests or a benchmark": [
        ("README.md", "make demo"),
        ("docs/capacity.md", "perf.capacity"),
        ("docs/load-testing.md", "--web"),
        ("docs/load-testing.md", "--token-file"),
        ("docs/overload.md", "perf.overload"),
        ("docs/performance.md", "make bench"),
        ("docs/performance.md", "perf.lists"),
        ("docs/performance.md", "perf.studio"),
    ],
    "It needs grpcurl": [("docs/api.md", "grpcurl")],
    "They show output": [
        ("docs/audit.md", "Verified:"),
        ("docs/tracing.md", "StartRun"),
    ],
}
NOT_RUN = {PAGES[page].block(words) for blocks in _REASONS.values() for page, words in blocks}
