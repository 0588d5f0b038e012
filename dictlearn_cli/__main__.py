"""`python -m dictlearn_cli`."""

from dictlearn_cli.cli.main import main

if __name__ == "__main__":
    main()
