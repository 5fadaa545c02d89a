"""Runs a full-screen command in a pseudo-terminal, and reads what it has drawn."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios

MOVE = re.compile(r"\x1b\[(\d+);1H\x1b\[2K")
STYLE = re.compile(r"\x1b\[[\d;]*m")
MODE = re.compile(r"\x1b\[\?\d+[hl]")


class Terminal:
    def __init__(self, command, columns, rows):
        self.keyboard, self.device = os.openpty()
        self.output = b""
        self._set_size(columns, rows)
        self.initial_modes = self.modes()
        streams = {"stdin": self.device, "stdout": self.device, "stderr": self.device}
        self.process = subprocess.Popen(command, env={"TERM": "xterm"}, start_new_session=True, **streams)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def _set_size(self, columns, rows):
        self.rows = rows
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def resize(self, columns, rows):
        self._set_size(columns, rows)
        self.process.send_signal(signal.SIGWINCH)

    def modes(self):
        return termios.tcgetattr(self.device)

    def press(self, keys):
        os.write(self.keyboard, keys.encode())

    def written(self):
        while select.select([self.keyboard], [], [], 0)[0]:
            self.output += os.read(self.keyboard, 65536)
        return self.output.decode(errors="replace")

    def screen(self):
        """The last whole frame that has the terminal's height, without its styles. Other escapes stay in it."""
        for frame in reversed(self.written().split("\x1b[1;1H\x1b[2K")[1:]):
            lines = MOVE.split(MODE.sub("", frame))[::2]
            if len(lines) == self.rows and lines[-1].endswith("\x1b[0m"):
                return [STYLE.sub("", line) for line in lines]
        return []

    def shows(self, text):
        return any(text in line for line in self.screen())
