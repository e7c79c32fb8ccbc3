"""Sessions and their runs: admission, placement, lifecycle and metering."""
