"""Copying files between two folders, with the same code at both ends.

`entries`, `tree`, `room`, `drafts` and `stream` are also sent along with the file server, and run in an image's Python.
So they keep to the standard library of Python 3.8, and import nothing else of gsharectl.
"""
