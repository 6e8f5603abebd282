"""The same as `observer-nets train`."""

import sys

from observer_nets.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
