"""The nbfast command as a process: `nbfast`, or `python -m nbfast`."""

import gc
import warnings

# Importing pandas and SciPy makes many lasting objects. Scanning them again and again, and once more at exit,
# takes longer than a bulk fit does.
OBJECTS_BETWEEN_COLLECTIONS = 200_000


def run() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # The browser draws a report's text, so it does not matter which letters matplotlib's font has.
    warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
    warnings.filterwarnings("ignore", category=FutureWarning, module="anndata")  # of old files' layouts
    from nbfast.cli import main

    try:
        main(prog_name="nbfast")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
