import fcntl
import os
import select
import struct
import subprocess
import termios

# As an agent takes Ctrl-Z: the key comes as a byte, and it then stops itself and waits.
STOPS_ITSELF = """
import os, signal, tty
signal.signal(signal.SIGCONT, print)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT]); tty.setraw(0); print("re" + "ady", flush=True)
while os.read(0, 1) == b"\\x1a":
    os.kill(0, signal.SIGTSTP); signal.sigwait([signal.SIGCONT]); print("res" + "umed", flush=True)
"""


class Terminal:
    """Runs a command on a new terminal, as a person's shell does."""

    def __init__(self, *command):
        self.master, self.slave = os.openpty()
        self.resize(24, 80)
        self.modes = termios.tcgetattr(self.slave)
        self.screen = b""
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=self.slave, stdout=self.slave, stderr=self.slave
        )

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        while text.encode() not in self.screen:
            assert select.select([self.master], [], [], 60)[0], f"{text!r} did not come: {self.screen!r}"
            self.screen += os.read(self.master, 4096)
        self.screen = self.screen.partition(text.encode())[2]
