"""Our kernels beside their peers. See docs/evidence/performance.md."""
