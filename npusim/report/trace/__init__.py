"""A run as tracks of slices, from which both a Perfetto trace and a page's timeline are made."""
