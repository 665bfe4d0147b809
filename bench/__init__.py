"""The benchmarks behind ./dev bench."""
