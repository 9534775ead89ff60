"""Ready-made compositions of coders."""
