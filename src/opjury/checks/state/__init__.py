"""The check of what has state: optimizers, schedules, metrics and running statistics."""
