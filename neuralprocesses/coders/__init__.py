"""The function ``code`` and the coders that it dispatches on."""
