"""The C library as Python objects: loading it, calling it, and lending it memory."""
