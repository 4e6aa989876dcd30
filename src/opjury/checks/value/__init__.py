"""Checks that an API's result is the reference's, or else that of other libraries."""
