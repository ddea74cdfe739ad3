"""A user's own op: a PyTorch function, and what its tensors and parameters are (docs/guides/your-op.md)."""
