"""The program that is PID 1 in every workspace. It runs under the Debian root's Python, with the standard library only.

Its start-up is most of what a sandbox costs, so it imports little: no `typing`, `json`, `re` or `enum`.
It imports everything before the first command runs, and has one thread.
"""
