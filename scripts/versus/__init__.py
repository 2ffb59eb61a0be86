"""The benchmark against Buildbot."""
