"""The process that `check_policy` starts for a trial."""

import sys
from pathlib import Path

from testbed.check.trial import main

main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "thorough")
