"""The sections of `make bench`. Run one from the project's root as `python -m bench.NAME`."""
