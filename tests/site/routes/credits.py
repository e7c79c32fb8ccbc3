TABLE = """
route                                method  about           anon owner peer guest stranger group org  super
wallet                               GET     -               in   200   200  200   200      200   200  200
api:wallet-list                      GET     -               401  200   200  200   200      200   200  200
api:wallet-me                        GET     -               401  200   200  200   200      200   200  200
api:wallet-detail                    GET     wallet          401  200   404  404   404      404   404  200
api:wallet-entries                   GET     wallet          401  200   404  404   404      404   404  200
api:wallet-grant                     POST    wallet          401  403   404  404   404      404   404  200
api:wallet-deduct                    POST    wallet          401  403   404  404   404      404   404  200
"""
ADMIN_MODELS = {
    "credits_wallet": "",
    "credits_hold": "",
    "credits_transfer": "",
    "credits_entry": "",
}


def add_to(scene):
    pass
