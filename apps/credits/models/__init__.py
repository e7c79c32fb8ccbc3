from apps.credits.models.ledger import SYSTEM_WALLET_ID, Entry, Hold, Share, Transfer, Wallet
from apps.credits.models.monthly import Budget, Refill
from apps.credits.models.requests import CreditRequest

__all__ = ["SYSTEM_WALLET_ID", "Budget", "CreditRequest", "Entry", "Hold", "Refill", "Share", "Transfer", "Wallet"]
