"""OME-Zarr from a web server and a public bucket, both on loopback."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import zarr
from writers import ome_zarr

from smapdask import InputError, open_volume
from smapdask.cli.main import main

from helpers import command, easy_scan

IMAGE = easy_scan((8, 24, 32))[0]


class WithoutListings(SimpleHTTPRequestHandler):
    """It also ignores ranges of bytes. Under /closed it hides what is absent, as buckets do."""

    def list_directory(self, path):
        self.send_error(404)

    def send_error(self, code, *rest):
        super().send_error(403 if self.path.startswith("/closed") else code)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(WithoutListings, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def values(url, **options):
    volume = open_volume(url, **options)
    return volume.read(volume.whole)[0]


@pytest.mark.parametrize("top", ["open", "closed"])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_an_image_on_the_web(site, top, zarr_format):
    folder, url = (f"{each}/{top}/{zarr_format}.zarr" for each in site)
    zarr.open_group(folder, mode="w", zarr_format=zarr_format)  # as bioformats2raw nests it
    ome_zarr(f"{folder}/0", IMAGE, (5, 2, 2), unit="nanometer", zarr_format=zarr_format)
    for inner in ("", "/0/", "/0/0"):
        assert np.array_equal(values(url + inner), IMAGE)
        assert open_volume(url + inner).spacing == (5, 2, 2)
    with pytest.raises(InputError, match="does not exist" if top == "open" else "Forbidden"):
        open_volume(f"{url}/absent")


def test_shards_and_a_whole_run(site, tmp_path):
    folder, url = site
    zarr.create_array(folder / "shards", data=IMAGE, chunks=(4, 8, 16), shards=(8, 24, 32))
    assert np.array_equal(values(f"{url}/shards", crop="5:,9:15,20:"), IMAGE[5:, 9:15, 20:])
    job = ["segment", f"{url}/shards", str(tmp_path / "out"), "--classes", "2", "--preset", "paper"]
    assert main(job) == 0


def test_a_refused_chunk_is_not_read_as_zeros(site):
    folder, url = site
    zarr.create_array(folder / "closed/gap", data=IMAGE, chunks=(4, 24, 32))
    (folder / "closed/gap/c/1/0/0").unlink()
    with pytest.raises(InputError, match="403"):
        values(f"{url}/closed/gap")


def test_a_public_bucket_needs_no_keys(s3, tmp_path, monkeypatch):
    ome_zarr(tmp_path / "a.zarr", IMAGE)
    s3.mkdir("public", acl="public-read")
    s3.put(f"{tmp_path}/", "public/", recursive=True, ACL="public-read")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
        monkeypatch.delenv(f"AWS_{name}")
    for name in ("SHARED_CREDENTIALS_FILE", "CONFIG_FILE"):
        monkeypatch.setenv(f"AWS_{name}", str(tmp_path / "absent"))
    type(s3).clear_instance_cache()
    assert np.array_equal(values("s3://public/a.zarr"), IMAGE)
    assert open_volume("s3://public/a.zarr").sources[0].fs.anon
    done = command("inspect", "s3://public/a.zarr")
    assert (done.returncode, done.stderr) == (0, "")
