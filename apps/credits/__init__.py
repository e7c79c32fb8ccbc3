"""Wallets, holds and the ledger."""
