"""`python -m jaxfault`."""

from jaxfault.cli import main

if __name__ == "__main__":
    main(prog_name="jaxfault")
