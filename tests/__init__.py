"""A regular package, or the `tests` that tosa-tools installs would hide this one."""
