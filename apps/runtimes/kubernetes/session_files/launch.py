"""Runs the script that its arguments name, with fewer collections of garbage. Those slow JupyterLab's start.

This file is sent with the pod and runs in the script's own Python: standard library only, 3.8 or later.
"""

import gc
import runpy
import sys

if __name__ == "__main__":
    gc.set_threshold(100_000)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
