"""One module per command: its flags and help, and the call of its task.

A command imports its task last, so that `--help`, a wrong setting and a run with nothing to do
never wait for NumPy.
"""
