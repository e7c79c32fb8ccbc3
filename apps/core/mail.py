from django.conf import settings


def has_mail_server() -> bool:
    """Without one, each mail is only written to a file, and nothing may say that it was sent."""
    return "filebased" not in settings.EMAIL_BACKEND
