TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
account_login                        GET     -               200  302   302  302   302      302   302  302
account_logout                       GET     -               in   200   200  200   200      200   200  200
account_inactive                     GET     -               200  200   200  200   200      200   200  200
account_signup                       GET     -               200  302   302  302   302      302   302  302
account_confirm_email                GET     key             200  200   200  200   200      200   200  200
account_email_verification_sent      GET     -               200  200   200  200   200      200   200  200
account_change_password              GET     -               in   200   200  200   200      200   200  200
account_set_password                 GET     -               in   302   302  302   302      302   302  302
account_reset_password               GET     -               200  200   200  200   200      200   200  200
account_reset_password_done          GET     -               200  200   200  200   200      200   200  200
account_reset_password_from_key      GET     reset           200  200   200  200   200      200   200  200
account_reset_password_from_key_done GET     -               200  200   200  200   200      200   200  200
"""
ADMIN_MODELS = {}


def add_to(scene):
    pass
