"""What Linux says of this process's memory."""

from pathlib import Path


def permissions_at(address):
    for span, permissions, *_ in map(str.split, Path("/proc/self/maps").read_text().splitlines()):
        if address in range(*(int(end, 16) for end in span.split("-"))):
            return permissions
    return ""
