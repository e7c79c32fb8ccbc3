import pytest


@pytest.fixture(autouse=True)
def _own_data_folder(settings, tmp_path):
    """The chain's head is a file, which no rollback would take back."""
    settings.DATA_DIR = tmp_path
