"""Importing people from a spreadsheet: `files` gives cells, `rows` reads them, `plan` decides, `services` writes."""
