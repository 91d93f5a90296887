"""How many CPUs this process can keep busy."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def available_cpus() -> int:
    """Return the number of CPUs that the affinity mask and the container's limits allow, at least 1."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Round down: threads that overdraw a quota all stop until its next period.
    return max(int(min(cpus, cgroup_quota())), 1)


def cgroup_quota(root: Path = Path("/")) -> float:
    """Return the tightest CPU quota of this process's control groups and their parents, or infinity."""
    try:
        return min(map(_quota, _cgroup_folders(root)), default=math.inf)
    except (OSError, ValueError):
        return math.inf


def _cgroup_folders(root: Path) -> Iterator[Path]:
    groups = {}  # By the type of file system that shows them.
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _lines(root / "proc/self/mountinfo"):
        mount, _, file_system = line.partition(" - ")
        group = groups.get(file_system.partition(" ")[0])
        if group is not None:
            # A container's mount shows only the part of the hierarchy below `top`.
            top, mount_point = mount.split()[3:5]
            below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (root / mount_point.lstrip("/") / folder for folder in (below, *below.parents))


def _quota(folder: Path) -> float:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # Versions 2 and 1.
        try:
            quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
        except (OSError, ValueError):  # The other version, or "max".
            continue
        if quota > 0 and period > 0:
            return quota / period
    return math.inf


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()
