"""Every write to a session or a run.

Locks are taken in one order: the fleet, a session, its run, a wallet. docs/develop/architecture.md says why.
"""
