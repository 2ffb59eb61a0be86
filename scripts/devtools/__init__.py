"""Installs and starts what the tests and the rigs need, without root. Uses only Python's standard library."""
