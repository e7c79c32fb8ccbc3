import csv
import io


def lines_of(response):
    """A CSV download, as a dictionary for each line."""
    assert (response.status_code, response["Content-Type"]) == (200, "text/csv; charset=utf-8")
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))
