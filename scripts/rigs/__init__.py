"""Runs Buildwright on real input, which is fetched and never committed."""
