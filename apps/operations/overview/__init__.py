"""The admin's first page: is all well, and what needs me? It asks only the database, in a fixed number of queries."""
