"""A stand-in for HAMi 2.10, written from the rules in its source. README.md says what it leaves out."""
