"""A regular package, so that one named `tests` in site-packages cannot shadow it."""
