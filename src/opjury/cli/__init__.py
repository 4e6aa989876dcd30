"""The `opjury` command. These modules parse its arguments, and leave the work to the other packages."""
