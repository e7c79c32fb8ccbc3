"""Importing people from a spreadsheet.

`files` gives cells, `header` and `columns` work out what they mean, `rows` reads them, `plan` and `absent` decide, and
`services` writes.
"""
