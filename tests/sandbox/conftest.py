from tests.support.container import sandbox  # noqa: F401
