"""Runnable studies: ``python -m case_studies.NAME`` from the root of the repository."""
