"""python -m benchmarks [NAME]..."""

import sys

from threadpoolctl import threadpool_limits

from benchmarks import deep, factorisation, minhash, neighbours, sweeps  # noqa: F401
from benchmarks.harness import BENCHMARKS

names = sys.argv[1:] or [name for name, benchmark in BENCHMARKS.items() if not benchmark.slow]
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"unknown: {', '.join(unknown)}; the benchmarks are: {', '.join(BENCHMARKS)}")

print("| benchmark | peer | our seconds | its seconds | ratio | our quality | its quality | our MB | its MB |")
print("| --- | --- | --- | --- | --- | --- | --- | --- | --- |")
for name in names:
    with threadpool_limits(1):
        peer, ours, theirs = BENCHMARKS[name].run()
    times = f"{ours.seconds:.3g} | {theirs.seconds:.3g} | {theirs.seconds / ours.seconds:.1f}x"
    memory = f"{ours.seconds.megabytes:,.0f} | {theirs.seconds.megabytes:,.0f}"
    print(f"| `{name}` | {peer} | {times} | {ours.quality} | {theirs.quality} | {memory} |", flush=True)
