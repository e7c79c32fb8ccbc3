"""The last minute of a run's use. It is kept only in the cache, and nothing but the live panel reads it."""
