"""Runs `main` of the module that its first argument names, for the shell scripts beside it."""

import importlib
import signal
import sys

from devtools.common import SetupError, say

# As exceptions, signals unwind the `with` blocks that stop what was started.
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda received, _frame: sys.exit(128 + received))

module = sys.argv.pop(1)
sys.argv[0] = module.split(".")[-1]
try:
    sys.exit(importlib.import_module(module).main())
except SetupError as error:
    say(str(error))
    sys.exit(1)
