"""The summary of a fit, as text and as an HTML page."""
