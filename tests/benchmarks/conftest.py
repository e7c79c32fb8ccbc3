import os
from pathlib import Path

import pytest


@pytest.fixture
def traces():
    if not (folder := os.environ.get("GSHARE_TEST_TRACES")):
        pytest.fail("Name the folder that holds the openb_*.csv files: make TARGET TRACES=folder", pytrace=False)
    return Path(folder)
