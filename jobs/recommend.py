"""spark-submit jobs/recommend.py --config FILE [--model LABEL] [--top N] [--as-evaluated]"""

import sys

from recspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["recommend", *sys.argv[1:]]))
