"""`python -m nbfast` is the nbfast command."""

from nbfast.cli import main

if __name__ == "__main__":
    main(prog_name="nbfast")
