"""One function for each command, which Python users and the command line both call.

Each checks its arguments, calls a study, writes the files that were asked for, and returns the
study's record. None prints anything.
"""
