"""`python -m reflectory` is the `reflectory` command."""

from reflectory.cli import main

if __name__ == "__main__":
    main()
