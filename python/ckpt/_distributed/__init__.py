"""The ranks that save and restore together."""
