"""STAC catalogues, item collections and API searches, as layers."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any
from urllib.parse import urljoin

import odc.stac
import pystac
import shapely
from pystac_client import Client
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from riemdask.errors import InputError, require
from riemdask.imagery.archives import bands
from riemdask.imagery.archives.layers import Layer, Scaling
from riemdask.imagery.archives.layout import Area
from riemdask.imagery.archives.masks import rule_named
from riemdask.imagery.archives.names import Name, name_of
from riemdask.imagery.archives.products import by_baseline
from riemdask.imagery.archives.request import Request
from riemdask.imagery.scenes import Header, headers_of
from riemdask.storage.locations import absolute, redacted

_MOST_ITEMS = 5000
_RETRY = Retry(
    4, backoff_factor=0.3, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None
)
_TIMEOUT_SECONDS = 60
_SENTINEL2_SCALE = 1e-4


def stac_layers(sources: Sequence[Any], area: Area | None, request: Request) -> list[Layer]:
    """The wanted assets of the items that meet the area and the dates. Reads their headers."""
    try:
        found = (item for source in sources for item in _items_of(source, area, request))
        wanted = (item for item in found if _is_wanted(item, area, request))
        items = list(itertools.islice(wanted, _MOST_ITEMS + 1))
        require(
            len(items) <= _MOST_ITEMS,
            f"Over {_MOST_ITEMS:,} STAC items match. Narrow the search with aoi, start and end.",
        )
        assets = [asset for item in items for asset in _needed(_rasters(item), request)]
    except InputError:
        raise
    except (
        APIError,
        pystac.STACError,
        pystac.STACTypeError,
        OSError,
        ValueError,
        KeyError,
    ) as error:
        # The HTTP library quotes a request by its path and query, without the scheme.
        cause = re.sub(r"\?\S+", "", redacted(error.__cause__ or error))[:500]
        where = ", ".join(redacted(s) for s in sources if isinstance(s, str | os.PathLike))
        raise InputError(f"Cannot read {where or 'the items'} as STAC: {cause}") from None
    headers = headers_of([asset.href for asset in assets])
    return [x for asset, header in zip(assets, headers, strict=True) for x in asset.layers(header)]


def _items_of(source: Any, area: Area | None, request: Request) -> Iterable[pystac.Item]:
    if isinstance(source, str | os.PathLike):
        source = _read(absolute(source))
    if isinstance(source, Client) and source.conforms_to("ITEM_SEARCH"):
        if not request.collection or area is None:
            raise InputError(
                "A STAC API is searched by collection= (--collection) and aoi= (--aoi). Give both."
            )
        first, last = request.days
        period = f"{'..' if first == date.min else first}/{'..' if last == date.max else last}"
        return source.search(
            collections=request.collection,
            bbox=area.in_degrees.bounds,
            datetime=period if request.has_dates else None,
            limit=100,
        ).items()
    if isinstance(source, pystac.Catalog):
        return source.get_items(recursive=True)
    return [source] if isinstance(source, pystac.Item) else source


def _read(href: str) -> Any:
    files = StacApiIO(timeout=_TIMEOUT_SECONDS, max_retries=_RETRY)
    document = files.read_json(href)
    if not isinstance(document, dict):
        raise ValueError("it holds no catalogue, collection or items")
    if document.get("type") != "FeatureCollection":
        read = files.stac_object_from_dict(document, href)
        if isinstance(read, Client) and read.conforms_to("ITEM_SEARCH"):
            return read
        return list(_walk(read, files, {href}))
    items = pystac.ItemCollection.from_dict(document, preserve_dict=False)
    for item in items:
        item.set_self_href(urljoin(href, item.get_self_href() or ""))
    return items


def _walk(node: Any, files: StacApiIO, seen: set[str]) -> Iterator[pystac.Item]:
    if isinstance(node, pystac.Item):
        yield node
        return
    for link in node.links:
        if link.rel in ("child", "item") and (href := link.absolute_href) not in seen:
            seen.add(href)
            yield from _walk(files.read_stac_object(href), files, seen)


def _day_of(item: pystac.Item) -> date:
    moment = item.datetime or item.common_metadata.start_datetime
    if moment is None:
        raise ValueError(f"the item {item.id} has no date")
    return moment.date()


def _is_wanted(item: pystac.Item, area: Area | None, request: Request) -> bool:
    footprint = item.geometry and shapely.geometry.shape(item.geometry)
    return (
        request.collection in (None, item.collection_id)
        and request.wants(_day_of(item))
        and not (area and footprint and area.in_degrees.disjoint(footprint))
    )


@dataclass(frozen=True, eq=False)
class _Asset:
    item: pystac.Item
    key: str
    href: str
    planes: list[dict[str, Any]]
    """What STAC says of each band, without the prefixes of its extensions."""

    @cached_property
    def band(self) -> str:
        return re.sub(r"_\d+m$", "", self.key)

    @cached_property
    def name(self) -> Name:
        name = name_of(self.href)
        return replace(name, sensor=name.sensor or name_of(self.item.id + ".tif").sensor)

    @cached_property
    def aliases(self) -> tuple[str, ...]:
        """All that its bands may be called."""
        colour = bands.common_name(self.band, self.name.sensor)
        stated = (name for plane in range(len(self.planes)) for name in self.names(plane))
        return tuple(filter(None, (self.band, self.name.band, colour, *stated)))

    @property
    def is_extra(self) -> bool:
        names = self.band, self.name.band
        return bands.is_mask(self.band) or any(bands.is_extra(x, self.name.sensor) for x in names)

    def names(self, plane: int) -> tuple[str, ...]:
        return tuple(filter(None, map(self.planes[plane].get, ("name", "common_name"))))

    def answers_to(self, name: str) -> bool:
        return bands.key_of(name) in map(bands.key_of, self.aliases)

    def layers(self, header: Header) -> Iterator[Layer]:
        count = len(header.descriptions)
        listed = len(self.planes) == count
        for plane, description in enumerate(header.descriptions):
            stated = self.planes[plane if listed else 0]
            names = self.aliases if count == 1 else self.names(plane) if listed else ()
            scaling = header.scalings[plane]
            if "scale" in stated or "offset" in stated:
                scaling = Scaling(stated.get("scale", 1), stated.get("offset", 0), "STAC")
            layer = Layer(
                header.file,
                plane,
                f"{self.item.collection_id}/{self.item.id}",
                _day_of(self.item),
                names[0] if names else description,
                float(stated["nodata"]) if "nodata" in stated else header.nodata,
                scaling,
                self.name.sensor,
                aliases=names[1:],
            )
            yield self._by_baseline(layer, stated.get("offset", scaling.offset or None))

    def _by_baseline(self, layer: Layer, offset: float | None) -> Layer:
        if self.is_extra or layer.file.dtype.kind == "f":
            return layer
        scale = layer.scaling.scale if layer.scaling else _SENTINEL2_SCALE
        if (scaling := by_baseline(self.item.properties, scale, offset)) is None:
            return layer
        return replace(layer, scaling=scaling, nodata=layer.nodata or 0)


def _rasters(item: pystac.Item) -> list[_Asset]:
    """The assets that hold pixels, without pictures and copies in another format."""
    plain = item.clone()
    # Grids come from the files. odc-stac would pass over assets whose projection STAC leaves out.
    plain.stac_extensions = []
    hrefs = {key: source.uri for (key, _), source in odc.stac.parse_item(plain).bands.items()}
    return [
        _Asset(item, key, hrefs[key], _planes(asset))
        for key, asset in item.assets.items()
        if key in hrefs
        and not {"visual", "overview"} & {*(asset.roles or ())}
        and not (key.endswith("-jp2") and key.removesuffix("-jp2") in hrefs)
    ]


def _needed(rasters: list[_Asset], request: Request) -> list[_Asset]:
    """Each asset costs a request, and an item has dozens."""
    usual = [a for a in rasters if not a.is_extra]
    data = [a for a in usual if a.names(0) or bands.is_known(a.band)] or usual
    if request.bands:
        data = [a for a in rasters if any(map(a.answers_to, request.bands))]
        missing = [name for name in request.bands if not any(a.answers_to(name) for a in data)]
        if missing and len(usual) > 1:
            raise bands.lacking(f"The item {usual[0].item.id}", missing, [a.band for a in rasters])
        data += usual if missing else []  # The bands of a stack may be named in its file alone.
    masks = [a for a in rasters if request.finds_masks and bands.is_mask(a.band)]
    # Beside a known mask, an asset called "cloud" holds probabilities.
    masks = [a for a in masks if rule_named(a.band)] or masks
    masks += [a for a in rasters if request.mask_layer and a.answers_to(request.mask_layer)]
    return [a for a in rasters if a in data or a in masks]


def _planes(asset: pystac.Asset) -> list[dict[str, Any]]:
    """STAC 1.0 has a list of bands per extension; 1.1 has one, and what they share beside it."""
    fields = asset.extra_fields
    lists = (fields.get(key) or [] for key in ("eo:bands", "raster:bands", "bands"))
    shared = {k: v for k, v in fields.items() if k in ("nodata", "raster:scale", "raster:offset")}
    return [
        {
            k.rpartition(":")[2]: v
            for part in (shared, *parts)
            for k, v in part.items()
            if v is not None
        }
        for parts in list(itertools.zip_longest(*lists, fillvalue={})) or [()]
    ]
