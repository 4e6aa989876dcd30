"""What all checks share whose input is a case of a catalog operation."""
