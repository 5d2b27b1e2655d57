"""A shell's background jobs inherit an ignored SIGINT, and the tests of Ctrl-C need it."""

import signal

signal.signal(signal.SIGINT, signal.default_int_handler)
