"""Our kernels beside their peers. See docs/performance.md."""
