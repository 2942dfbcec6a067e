"""`python -m fedlab.cli`."""

import sys

from fedlab.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
