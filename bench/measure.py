"""Runs `measure.py OUTPUT COMMAND...` and prints the command's exit status, wall seconds and peak KiB.

A child's peak memory starts at its parent's, so the parent has to be a small process like this one.
"""

import os
import sys
import time

if __name__ == "__main__":
    output, *command = sys.argv[1:]
    to_file = (os.POSIX_SPAWN_OPEN, 1, output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ, file_actions=[to_file]), 0)
    print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss)
