"""The result files, and what is written for people: the report, issue drafts and the closing message."""
