from apps.core.errors import Refusal


class CannotAttach(Refusal):
    code = "cannot_attach"
