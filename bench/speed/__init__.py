"""Speed and load benchmarks. docs/performance.md gives the method."""
