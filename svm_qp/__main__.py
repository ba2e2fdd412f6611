"""`python -m svm_qp` is the command `svm-qp`."""

import sys

from svm_qp.cli import main

if __name__ == "__main__":
    sys.exit(main())
