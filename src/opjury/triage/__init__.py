"""From candidates to findings: confirm, minimise, deduplicate, describe."""
