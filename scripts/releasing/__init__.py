"""What a release takes: a check of the packages, the archives, and stored data. See docs/releasing.md."""
