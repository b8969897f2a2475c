from tests.artifacts.conftest import s3  # noqa: F401
from tests.store.conftest import open_store  # noqa: F401
from tests.tools.conftest import upstream  # noqa: F401
