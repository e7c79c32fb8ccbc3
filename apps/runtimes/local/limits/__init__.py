"""Keeping a local run to its memory, processes, CPU weight, disk space and share of a card's memory.

The server writes a run's `caps`. Its supervisor has a `keeper.Keeper`, which puts it in `cgroups` where there are
any, and starts the `warden`, which measures the rest from outside. None of them needs the server afterwards.
"""
