"""The figures in docs/performance.md. Run `make perf` on an idle machine."""
