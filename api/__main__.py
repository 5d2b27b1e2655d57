"""`python -m lathe`."""

import sys

from lathe.cli import main

if __name__ == "__main__":
    sys.exit(main())
