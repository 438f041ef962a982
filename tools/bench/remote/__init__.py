"""Saves and restores through a slow link to an object store, against other libraries."""
