TABLE = """
route method about anon owner peer guest stranger group org super
"""
ADMIN_MODELS = {}


def add_to(scene):
    pass
