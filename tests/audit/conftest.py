import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def _own_data_folder(settings, tmp_path):
    """The chain's head is in a file and the cache, which no rollback would take back."""
    settings.DATA_DIR = tmp_path
    cache.clear()
