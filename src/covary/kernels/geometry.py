"""Differences between points on a globe, and along axes that are turned."""

import math
import re

import numpy as np

from covary.inputs.arrays import Array

EARTH_RADIUS = 6371.0088  # km, the mean


def is_latitude_first(first: str, second: str) -> bool:
    """By the words in two columns' names, as in dec_lat_va, decimalLatitude or XLAT."""

    def says(name: str, pattern: str) -> bool:
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
        return any(re.fullmatch(pattern, word, re.IGNORECASE) for word in words)

    latitude = r"lat.*|.*latitud.*|(\w|geo|dec)lat"
    longitude = r"lon.*|.*longitud.*|(\w|geo|dec)long?|lng"
    if says(first, latitude) != says(first, longitude):
        return says(first, latitude)
    return says(second, longitude) and not says(second, latitude)


def on_globe(points: Array) -> Array:
    """From longitude and latitude in degrees, to km from the Earth's centre along three axes."""
    longitude, latitude = np.radians(points[..., 0]), np.radians(points[..., 1])
    across = np.cos(latitude)
    axes = across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)
    return EARTH_RADIUS * np.stack(axes, axis=-1)


def chords(s: Array, t: Array) -> Array:
    """In km. Half-angle sines keep the digits of short ones, and ignore whole turns."""
    turns = (s[..., 0] - t[..., 0]) / 360
    east = squared_sine(np.tan(math.pi * (turns - np.rint(turns))))
    north, middle = (
        squared_sine(np.tan(math.pi / 360 * angle))
        for angle in (s[..., 1] - t[..., 1], s[..., 1] + t[..., 1])
    )
    return 2 * EARTH_RADIUS * np.sqrt(north * (1 - east) + (1 - middle) * east)


def squared_sine(tangent: Array) -> Array:
    """NumPy finds tangents several times sooner than sines."""
    square = tangent * tangent
    return square / (1 + square)


def turned(differences: Array, degrees: float) -> Array:
    """Along axes of which the first two are turned anticlockwise."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    first, second, *others = np.moveaxis(differences, -1, 0)
    return np.moveaxis(
        np.stack([cosine * first + sine * second, cosine * second - sine * first, *others]), 0, -1
    )
