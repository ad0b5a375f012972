"""Polygons on a grid, for tests."""

import geopandas
import shapely


def fields(cube, *boxes, **columns):
    """Polygons from (top, bottom, left, right) in pixels."""
    t = cube.odc.geobox.transform
    shapes = [shapely.box(*t @ (left, top), *t @ (right, low)) for top, low, left, right in boxes]
    return geopandas.GeoDataFrame(columns, geometry=shapes, crs=cube.rio.crs)
