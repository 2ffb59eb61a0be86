"""Benchmarks at scale: a generated repository of LLVM's size, and a large fleet with a long history."""
