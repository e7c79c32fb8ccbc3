"""Each local run's sandbox. docs/operate/sandbox.md says what it promises.

The server writes a `plan`, the run's supervisor starts a `process` from it, and `inside` runs there first.
"""
