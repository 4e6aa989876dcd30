"""Every operation of the catalog again: differentiated, and compiled."""
