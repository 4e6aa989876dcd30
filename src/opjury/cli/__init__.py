"""Commands. `stages` are the jobs of the workflow."""
