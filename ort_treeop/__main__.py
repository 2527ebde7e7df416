import sys

from ort_treeop.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
