"""SIGNA's scores in Tables 2, 4, 5 and 6 of the paper."""

from typing import NamedTuple


class Published(NamedTuple):
    table: int
    micro_f1: float
    micro_f1_std: float
    nmi: float | None = None
    homogeneity: float | None = None


PUBLISHED = {
    "wikics": Published(2, 0.8091, 0.0046, 0.4593, 0.4763),
    "photo": Published(2, 0.9532, 0.0019, 0.7635, 0.7823),
    "computers": Published(2, 0.9046, 0.0025, 0.5608, 0.6057),
    "cs": Published(2, 0.9498, 0.0020, 0.8047, 0.8408),
    "physics": Published(2, 0.9635, 0.0009, 0.5907, 0.6393),
    "flickr": Published(4, 0.5193, 0.0004),
    "ppi": Published(5, 0.9225, 0.0003),
}
