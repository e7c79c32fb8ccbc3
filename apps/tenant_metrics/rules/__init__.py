"""The recording rules behind `series.py`, from one source. `manage.py tenant_rules` prints them."""
