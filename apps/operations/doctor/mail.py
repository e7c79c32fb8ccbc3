from apps.core.mail import has_mail_server
from apps.runtimes.protocol import Check, Verdict


def mail_server() -> list[Check]:
    if has_mail_server():
        return [Check("Mail", Verdict.OK, "A mail server is set.")]
    problem = "No invitation, password reset or notification is sent, as there is no mail server. Set GSHARE_EMAIL_URL."
    return [Check("Mail", Verdict.WARNING, problem)]
