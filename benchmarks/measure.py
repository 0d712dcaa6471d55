"""The time and the peak memory of some work, on Linux. Python 3.14 runs this file too."""

import ctypes
import gc
import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil


class Seconds(float):
    """A time, with the peak memory of the work."""

    def __new__(cls, seconds, megabytes):
        self = super().__new__(cls, seconds)
        self.megabytes = megabytes
        return self

    def __add__(self, later):
        return Seconds(float(self) + float(later), max(self.megabytes, later.megabytes))

    def __truediv__(self, count):
        return Seconds(float(self) / count, self.megabytes)


def best_of(work, repeats):
    """The shortest of some runs, and what the last one returned."""
    seconds = []
    with Peak() as peak:
        for _ in range(repeats):
            started = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - started)
    return Seconds(min(seconds), peak.megabytes), result


class Peak:
    """`megabytes` is what this process grew by at most, plus the most that the processes started meanwhile held."""

    def __enter__(self):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed pages, and seem to need none
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        self._before, self._earlier = _status("VmRSS"), set(psutil.Process().children(recursive=True))
        self._children, self._ended = 0, threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._watcher.join()
        self.megabytes = (_status("VmHWM") - self._before + self._children) / 1e6

    def _watch(self):
        """Pages that processes share count once. Counting them is slow, so it gets at most a fiftieth of a core."""
        pause = 0.5
        while not self._ended.wait(pause):
            started = time.thread_time()
            with suppress(psutil.Error):
                children = set(psutil.Process().children(recursive=True)) - self._earlier
                self._children = max(self._children, sum(child.memory_full_info().pss for child in children))
            pause = max(0.5, 50 * (time.thread_time() - started))


def _status(name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])
