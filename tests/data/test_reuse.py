import json
import os
import subprocess
import sys

from recspark.data.config import Dataset, SplitConfig
from recspark.data.reuse import prepare_once
from recspark.data.staging import Staging
from recspark.storage import Location
from tests.samples import taste_frame


def test_a_split_is_reused_until_the_data_or_the_settings_change(spark, tmp_path):
    file, output = tmp_path / "r.csv", Location.of(tmp_path / "out")
    taste_frame().to_csv(file, index=False)

    def prepare(run, **split):
        with Staging(output, f"{run:016x}") as staging:
            return prepare_once(spark, Dataset(name="d", path=file), SplitConfig(**split), 0, staging)

    first = prepare(1)
    assert prepare(2) == first
    before = file.stat()
    file.write_text(file.read_text().replace("5.0", "4.0", 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert len({first.fingerprint, prepare(3).fingerprint, (last := prepare(4, test=0.2)).fingerprint}) == 3
    assert (output / "prepared").children() == [last.folder]


def test_only_what_dead_runs_left_is_removed(tmp_path):
    output = Location.of(tmp_path)
    mine = [(output / folder / "mine/notes.txt").write("") for folder in ("staging", "prepared")]
    with Staging(output, "a" * 16) as alive:
        alive.claim(split := alive.new_split("1" * 20, "2" * 20))
        in_use = [(folder / "file").write("") for folder in (alive.scratch, split)]
        lease = json.loads((output / "staging" / f"recspark-{'a' * 16}.lease").read())
        ended = subprocess.Popen([sys.executable, "-c", ""])
        ended.wait()
        for run, change in {"b": {"pid": ended.pid}, "c": {"machine": "elsewhere", "time": 0}}.items():
            (output / "staging" / f"recspark-{run * 16}.lease").write(json.dumps(lease | change))
            (output / "staging" / f"recspark-{run * 16}/file").write("")
        with Staging(output, "d" * 16):
            assert all(file.exists() for file in in_use)
    assert output.files() == sorted(mine, key=str)
