"""The checks of mutants (valid calls that Orion's rules changed): none kills a process, and CPU and GPU agree."""
