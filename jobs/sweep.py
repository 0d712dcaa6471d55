"""spark-submit jobs/sweep.py [--config FILE] [--set KEY=VALUE]... [--eval-only]"""

import sys

from recspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
