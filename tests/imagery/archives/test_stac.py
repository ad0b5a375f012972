import json
import secrets
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pystac
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal

import riemdask as rd
from tests.imagery.archives.products import counts, days, write

SIDE = 256
RED = counts((SIDE, SIDE))
SCL = np.where(np.tri(SIDE // 2), 4, 9).astype(np.uint8)
EXPECTED = np.where(SCL.repeat(2, 0).repeat(2, 1) == 4, RED / 1e4, np.nan)
BOX = [14.99, 45.12, 15.04, 45.16]
SCALED = {"raster:bands": [{"nodata": 0, "scale": 1e-4, "offset": -0.1}]}
# The properties of an item, those of its bands, and what is added to the stored counts.
PROVIDERS = [
    ({"s2:processing_baseline": "05.00", "earthsearch:boa_offset_applied": True}, SCALED, 0),
    ({"s2:processing_baseline": "05.00", "earthsearch:boa_offset_applied": False}, SCALED, 1000),
    ({"s2:processing_baseline": "04.00"}, {}, 1000),
    ({"s2:processing_baseline": "03.01"}, {}, 0),
    ({}, {"nodata": 0, "raster:scale": 1e-4, "raster:offset": -0.1}, 1000),
]


class Handler(BaseHTTPRequestHandler):
    """Serves files in ranges and a search in pages. `server.fails` may refuse a request."""

    def do_GET(self):
        path = urlsplit(self.path).path
        first, _, last = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        self.server.requests.append((self.command, path))
        file = self.server.folder / path.split("/", 2)[2]
        if status := self.server.fails(self.command, path, int(first)) or 404 * (
            not file.is_file()
        ):
            return self.send_error(status)
        whole = file.read_bytes()
        part = whole[int(first) : int(last or len(whole)) + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header(
            "Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(whole)}"
        )
        self.send_header("Content-Length", len(part))
        self.end_headers()
        return self.command == "HEAD" or self.wfile.write(part)

    do_HEAD = do_GET

    def do_POST(self):
        self.server.searches.append(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        )
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stac")
    catalog = pystac.Catalog("all", "Scenes")
    for n, (properties, fields, shift) in enumerate(PROVIDERS):
        moment = datetime(2021, 1, n + 1, 10, tzinfo=UTC)
        footprint = shapely.geometry.mapping(shapely.box(*BOX))
        item = pystac.Item(f"scene{n}", footprint, BOX, moment, dict(properties))
        cog = {"driver": "COG", "blocksize": 128}
        red = write(folder / item.id / "B04.tif", RED + shift, **cog)
        scl = write(folder / item.id / "SCL.tif", SCL, 20, **cog)
        named = {"eo:bands": [{"name": "B04", "common_name": "red"}]}
        for key, path, roles, extra in [
            ("red", red, ["data"], fields | named),
            ("scl", scl, ["data"], SCALED),
            ("red-jp2", folder / "absent.jp2", ["data"], named),
            ("aot", folder / "absent.tif", ["data"], {}),
            ("rendered", folder / "absent.tif", ["visual"], named),
        ]:
            item.add_asset(
                key, pystac.Asset(str(path), None, None, pystac.MediaType.COG, roles, extra)
            )
        catalog.add_item(item)
    catalog.normalize_hrefs(str(folder))
    catalog.make_all_asset_hrefs_relative()
    catalog.save(pystac.CatalogType.SELF_CONTAINED)
    return folder


@pytest.fixture
def server(folder, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.requests, server.searches = folder, [], []
        server.fails = lambda *_: None
        # GDAL remembers what a URL gave, so each test has its own.
        server.url = f"http://127.0.0.1:{server.server_port}/{secrets.token_hex(4)}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def features(folder, url, query=""):
    """The items with absolute links to their assets."""
    items = [json.loads(path.read_text()) for path in sorted(folder.glob("scene*/*.json"))]
    for item in items:
        item |= {"links": [], "collection": "l2a"}
        for asset in item["assets"].values():
            asset["href"] = f"{url}/{item['id']}/{asset['href'].removeprefix('./')}{query}"
    return items


@pytest.mark.parametrize(
    ("method", "name", "start"),
    [
        ("GET", "scene1.json", 0),
        ("HEAD", "B04.tif", 0),
        ("GET", "B04.tif", 0),
        ("GET", "B04.tif", 1),
    ],
    ids=["item", "size", "header", "pixels"],
)
def test_a_served_catalogue_gives_reflectances_though_a_request_fails(server, method, name, start):
    failed = []

    def fail_once(command, path, first):
        if command == method and path.endswith(name) and first >= start and not failed:
            failed.append(path)
            return 503
        return None

    server.fails = fail_once
    cube = rd.open_cube(f"{server.url}/catalog.json", end="2021-01-02")
    assert_allclose(cube.values[:, 0], [EXPECTED] * 2, atol=1e-6)
    assert failed and list(cube.band) == ["red"]
    assert not [path for _, path in server.requests if "absent" in path]


def test_the_decision_on_each_offset_is_recorded(folder):
    cube = rd.open_cube(folder / "catalog.json", bands=["B04", "scl"], masks=False)
    assert_array_equal(np.unique(cube[:, 1]), [4, 9])
    assert_allclose(cube.values[:, 0], [RED / 1e4] * 5, atol=1e-6)
    assert [x["reason"] for x in cube.provenance["scaling"] if x["bands"] == ["B04"]] == [
        "Sentinel-2 offset not applied: the provider has applied it",
        "Sentinel-2 offset applied: baseline 05.00",
        "Sentinel-2 offset applied: baseline 04.00",
        "Sentinel-2 offset not applied: baseline 03.01 has none",
        "STAC",
    ]


def test_items_come_from_a_file_or_from_pystac_and_are_filtered(folder):
    items = {"type": "FeatureCollection", "features": features(folder, ".")}
    (folder / "items.geojson").write_text(json.dumps(items))
    catalog = pystac.read_file(folder / "catalog.json")
    for source in folder / "items.geojson", catalog, list(catalog.get_items()):
        cube = rd.open_cube(source, start="2021-01-02", end="2021-01-03")
        assert days(cube) == ["2021-01-02", "2021-01-03"]
        assert_allclose(cube[:, 0], [EXPECTED] * 2, atol=1e-6)
    with pytest.raises(rd.InputError, match=r"scene0.* lacks nir"):
        rd.open_cube(catalog, bands=["red", "nir"])
    with pytest.raises(rd.InputError, match="No scene is left"):
        rd.open_cube(catalog, aoi=[0, 0, 1, 1])


def test_an_api_is_searched_page_by_page(server, folder):
    url, items = server.url, features(folder, server.url)
    search = {"rel": "search", "href": f"{url}/search", "type": "application/geo+json"}
    pages = {
        "api": pystac.Catalog("api", "An API").to_dict()
        | {
            "conformsTo": [f"https://api.stacspec.org/v1.0.0/{x}" for x in ("core", "item-search")],
            "links": [search | {"method": "POST"}],
        },
        "search": {"features": items[:2], "links": [{"rel": "next", "href": f"{url}/page2"}]},
        "page2": {"features": items[2:4], "links": []},
    }
    for name, page in pages.items():
        (folder / name).write_text(json.dumps({"type": "FeatureCollection"} | page))
    server.fails = lambda method, *_: (
        502 if method == "POST" and len(server.searches) == 1 else None
    )
    cube = rd.open_cube(f"{url}/api", collection="l2a", aoi=BOX, start="2021-01")
    assert_allclose(cube[:, 0], [EXPECTED] * 4, atol=1e-6)
    asked = server.searches[1]
    assert (asked["collections"], asked["bbox"]) == (["l2a"], BOX)
    assert asked["datetime"] == "2021-01-01T00:00:00Z/.."
    with pytest.raises(rd.InputError, match=r"collection.*aoi"):
        rd.open_cube(f"{url}/api")


def test_no_message_or_record_shows_a_credential(server, folder, tmp_path):
    url = server.url.replace("//", "//reader:hush@")
    items = [pystac.Item.from_dict(item) for item in features(folder, url, "?sig=hush%3D/hush&v=1")]
    cube = rd.open_cube(items)
    rd.write_cube(rd.open_cube(items[4:]), tmp_path / "cube.zarr")
    record = (tmp_path / "cube.zarr" / "cube" / "zarr.json").read_text()
    assert "B04.tif" in record and "hush" not in record
    server.fails = lambda *_: 403
    for name, attempt in {
        r"scene0/\w+\.tif": cube.compute,
        "other_20210105.tif": lambda: rd.open_cube(f"{url}/other_20210105.tif?sig=hush"),
        "catalog.json": lambda: rd.open_cube(f"{url}/catalog.json?sig=hush"),
    }.items():
        with pytest.raises(rd.InputError, match=name) as raised:
            attempt()
        assert "hush" not in str(raised.value)
