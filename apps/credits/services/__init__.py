"""Every write to a wallet, a hold or the ledger. These are the ones that other apps build on."""

from apps.credits.errors import InsufficientCredit
from apps.credits.services.charges import charge, charge_rent, hold_up_to, open_holds, refund, release, resize_holds
from apps.credits.services.grants import deduct, grant, hand_out, take_back
from apps.credits.services.wallets import wallet_ids_of, wallet_of, wallets_of

__all__ = [
    "InsufficientCredit",
    "charge",
    "charge_rent",
    "deduct",
    "grant",
    "hand_out",
    "hold_up_to",
    "open_holds",
    "refund",
    "release",
    "resize_holds",
    "take_back",
    "wallet_ids_of",
    "wallet_of",
    "wallets_of",
]
