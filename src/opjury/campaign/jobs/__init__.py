"""The jobs of the stages. Each reads its input files, drives a `Runner`, and writes its output."""
