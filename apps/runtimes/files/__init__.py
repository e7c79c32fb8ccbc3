"""File servers, by which a workspace or a volume is reached whether or not anything runs.

`server_script` is the program, `program` packs it for either runtime, and `protocol` is what a runtime does with it.
"""
