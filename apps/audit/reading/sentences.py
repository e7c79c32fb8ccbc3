"""One sentence for each entry.

An action is `kind.verb` or `kind.verb_object`, and reads as it is: `session.choose_volumes` gives "… chose volumes for
the session “thesis”". Only those that would read badly have a wording of their own.
"""

from collections import defaultdict
from collections.abc import Sequence

from django.utils.text import Truncator, capfirst

from apps.audit.models import AuditEntry
from apps.audit.reading.facts import Fact
from apps.audit.reading.things import noun_of
from apps.core.names import in_words

MOST_CHANGES = 3
LONGEST_VALUE = 80

_IRREGULAR = {
    "begin": "began", "choose": "chose", "give": "gave", "grow": "grew", "hold": "held", "keep": "kept",
    "lose": "lost", "make": "made", "put": "put", "read": "read", "resend": "resent", "reset": "reset", "run": "ran",
    "send": "sent", "set": "set", "take": "took", "withdraw": "withdrew", "write": "wrote", "update": "changed",
    "cancel": "cancelled", "submit": "submitted", "stop": "stopped", "drop": "dropped", "skip": "skipped",
    "leave": "left", "undo": "undid",
}  # fmt: skip

# `target` is "the session “thesis”", and `label` just "thesis". Any other name is that of one of the entry's facts.
_WORDINGS = {
    "access.denied": "{actor} was refused {attempt}",
    "auditlog.export": "{actor} exported the audit log",
    "auditlog.new_key": "{actor} accepted a new key for the audit log",
    "auditlog.prune": "{actor} deleted old entries of the audit log",
    "booking.make_lesson": "{actor} made {target} a lesson with the template “{template}”",
    "budget.warn": "{target} reached {percent}",
    "charge.refund": "{actor} refunded {amount} of a charge",
    "class.choose_start": "{actor} chose whether their sessions may be started for them",
    "class.message": "{actor} sent a message to students of {target}",
    "class.pause": "{actor} paused students' sessions in {target}",
    "class.put_off_pause": "{actor} put off the pause at the end of a lesson of {target}",
    "class.start": "{actor} had students' sessions started in {target}, from the template “{template}”",
    "cluster.clean_up": "{actor} cleaned up after {target}",
    "cluster.remove_gateway": "{actor} removed the gateway of {target}",
    "collection.create": "{actor} asked for the folder “{label}” to be collected",
    "collection.retry": "{actor} had unread folders of {target} tried again",
    "credit_request.create": "{actor} asked for {amount}",
    "device.fail": "{target} failed",
    "device.return": "{actor} returned {target} to service",
    "group.end_term": "{actor} set the end of the term of {target} to {term_ends_at}",
    "group.keep_term": "{actor} called off the end of the term of {target}",
    "group.start_next_term": "{actor} started “{next_term}” as the next term of {target}",
    "invitation.hand_over": "{actor} took the link of {target}, to hand it over",
    "job.cancel": "{actor} cancelled a job in {target}",
    "job.end": "a job in {target} ended as {state}",
    "job.submit": "{actor} submitted a job in {target}",
    "membership.create": "{actor} added {label}",
    "membership.delete": "{actor} removed {label}",
    "membership.expire": "{target} expired",
    "refill.run": "{target} paid {total}",
    "refill.wait": "{target} is waiting, since it needs {needed}",
    "report.export": "{actor} exported a report",
    "run.write_off": "{actor} wrote off unpaid time of {target}",
    "session.connect": "{actor} connected to {target}",
    "session.delete_files": "{actor} deleted the files of {target}",
    "session.grow_workspace": "{actor} grew the workspace of {target} to {workspace_gib}",
    "session.grow_workspace_refused": "the workspace of {target} could not grow",
    "session.keep_running": "{actor} kept {target} running",
    "session.lose_volumes": "{target} lost volumes",
    "session.make_from_template": "{actor} made {target} from the template “{template}”",
    "session.open_files": "{actor} opened the files of {target}",
    "session.share": "{actor} shared {target} with {with}",
    "session.unshare": "{actor} stopped sharing {target} with {with}",
    "template.hand_out": "{actor} handed out the starter files of {target}",
    "user.choose_email": "{actor} chose what they are emailed about",
    "user.enrol_totp": "{actor} set up an authenticator app",
    "user.fail_sign_in": "somebody failed to sign in as {label}",
    "user.lock_out": "signing in as {label} was refused after too many attempts",
    "user.remove_totp": "{actor} turned off their authenticator app",
    "user.renew_recovery_codes": "{actor} made new recovery codes",
    "user.reset_totp": "{actor} reset the authenticator app of {label}",
    "user.sign_in": "{actor} signed in",
    "user.use_recovery_code": "{actor} used a recovery code",
    "volume.end_grace_period": "{actor} ended the grace period of {target}",
    "volume.open_files": "{actor} opened the files of {target}",
    "volume.share": "{actor} shared {target} with {with}",
    "volume.unshare": "{actor} stopped sharing {target} with {with}",
    "wallet.charge": "{label} was charged {amount}",
    "wallet.deduction": "{actor} deducted {amount} from the wallet of {label}",
    "wallet.grant": "{actor} granted {amount} to {label}",
    "wallet.refund": "{actor} refunded {amount} to {label}",
    "wallet.reimbursement": "{actor} reimbursed {amount} to {label}",
    "wallet.take_back": "{actor} took back {amount} from {label}",
}


def wording_of(action: str) -> str:
    return _WORDINGS.get(action) or _general_wording(action)


def sentence_of(entry: AuditEntry, facts: Sequence[Fact]) -> str:
    noun = noun_of(entry.target_id)
    words = {fact.key: _short(fact.value.removeprefix("-")) for fact in facts} | {
        "actor": entry.actor if entry.actor_id else "Somebody" if entry.actor == "anonymous" else "gShare",
        "label": entry.target,
        "target": f"the {'account' if noun == 'user' else noun} “{entry.target}”" if noun else f"“{entry.target}”",
    }
    changes = [fact for fact in facts if fact.was is not None]
    if entry.action == "user.update" and "password" in entry.after:
        is_own = entry.actor_id == entry.target_id
        wording = "{actor} changed their password" if is_own else "{actor} replaced the password of {label}"
    elif entry.action.endswith((".update", ".set", ".resize")) and changes:
        wording, words["changes"] = f"{wording_of(entry.action)}: {{changes}}", _changes(changes)
    else:
        wording = wording_of(entry.action)
    sentence = wording.format_map(defaultdict(lambda: "…", words))
    return f"{sentence if wording.startswith(('{actor}', '{label}')) else capfirst(sentence)}."


def _general_wording(action: str) -> str:
    kind, _, deed = action.partition(".")
    verb, _, rest = deed.partition("_")
    if kind == "session" and verb.endswith(("ing", "ed")):  # It entered that state.
        return f"{{target}} {'failed' if verb == 'failed' else f'is {verb}'}"
    if kind == "sweep":  # Its entries are its session's.
        return f"{{actor}} {_past(verb)} a sweep in {{target}}"
    return f"{{actor}} {_past(verb)} {f'{in_words(rest)} for ' if rest else ''}{{target}}"


def _past(verb: str) -> str:
    if verb in _IRREGULAR or verb.endswith("ed"):
        return _IRREGULAR.get(verb, verb)
    if verb.endswith("y") and verb[-2:-1] not in "aeiou":
        return f"{verb[:-1]}ied"
    return f"{verb.removesuffix('e')}ed"


def _changes(changes: Sequence[Fact]) -> str:
    told = [f"{fact.label} from {_short(fact.was)} to {_short(fact.value)}" for fact in changes[:MOST_CHANGES]]
    untold = len(changes) - len(told)
    return "; ".join([*told, f"and {untold} more"] if untold else told)


def _short(text: str | None) -> str:
    return Truncator(text or "").chars(LONGEST_VALUE)
