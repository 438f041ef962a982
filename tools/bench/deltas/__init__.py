"""The sizes and times of deltas of a real fine-tune, against other libraries."""
