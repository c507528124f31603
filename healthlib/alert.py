"""`python -m healthlib.alert`: the command to schedule."""

import sys

from healthlib.cli import main

if __name__ == "__main__":
    main(["alert", *sys.argv[1:]])
