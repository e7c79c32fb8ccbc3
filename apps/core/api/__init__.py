"""What every endpoint shares: errors, parsing, pages, fields and base views."""
