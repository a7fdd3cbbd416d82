"""`python -m jaxfault.sweep`, the same as `jaxfault sweep`."""

import sys

from jaxfault.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]], prog_name="jaxfault")
