import hashlib
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from recspark.data.config import Dataset
from recspark.data.inspection import inspect
from recspark.data.reading.download import fetch
from recspark.settings import InputError


@pytest.fixture
def site(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::10::5::978300760\n2::10::3::978300761\n")
    md5 = hashlib.md5((tmp_path / "ml-1m.zip").read_bytes()).hexdigest()
    (tmp_path / "ml-1m.zip.md5").write_text(f"MD5 (ml-1m.zip) = {md5}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("RECSPARK_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("RECSPARK_CACHE", str(tmp_path / "cache"))
        yield tmp_path
        server.shutdown()


def test_a_download_shows_progress_and_happens_once(site, capsys):
    path = fetch("ml-1m")
    assert "100%" in capsys.readouterr().err
    (site / "ml-1m.zip.md5").unlink()
    assert fetch("ml-1m") == path
    assert Path(path).read_text().startswith("1::10")


def test_it_is_read_with_no_settings(spark, site):
    assert inspect(spark, Dataset(name="d", download="ml-1m"))["rating_mean"] == 4


@pytest.mark.parametrize("name", ["ml-1m", "ml-100k"], ids=["wrong checksum", "missing"])
def test_a_failure_says_where_to_get_the_file(site, name):
    (site / "ml-1m.zip.md5").write_text("0" * 32)
    with pytest.raises(InputError, match=rf"Fetch https://files\.grouplens\.org/.*/{name}\.zip by hand"):
        fetch(name)
    assert not list(site.glob("cache/**/ratings.dat"))
