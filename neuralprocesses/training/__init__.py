"""One training loop, for which each backend supplies the step."""
