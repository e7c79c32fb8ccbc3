from tests.support.prometheus import feed  # noqa: F401  # A fixture.
