"""NumPy, PyTorch and JAX objects as leaves and subtrees."""
