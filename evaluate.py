"""The same as `observer-nets evaluate`."""

import sys

from observer_nets.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
