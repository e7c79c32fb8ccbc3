"""What a test needs from the machine: missing, it skips the test, except in CI, where it fails it."""

import os
import shutil

import pytest


def in_ci():
    return os.environ.get("CI", "").lower() == "true"


def missing(reason):
    if in_ci():
        pytest.fail(f"{reason} (CI=true allows no skips)", pytrace=False)
    pytest.skip(reason)


def program(*names):
    """Return the path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return missing(f"{names[0]} is not on PATH")
