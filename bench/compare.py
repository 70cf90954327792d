#!/usr/bin/env python3
"""Times Dunlin and other MPI libraries alternately, and prints ratios. See docs/performance.md."""

import argparse
import csv
import itertools
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).resolve().parent
SOURCES = {"c": ["calls.c", "families.c"], "fortran": ["calls.f90"], "python": ["calls.py"]}
SIZELESS = ["barrier", "split", "make_type", "make_window"]
LOCAL = ["pack", "make_type"]  # on ranks that share cores, these would time the scheduler
FAMILIES = [
    *["pingpong", "synchronous", "buffered", "probe", "test", "any_source", "stream", "halo"],
    *["shift", "shift_strided", "pack", "partitioned", "bcast", "gather", "scatter", "allgather"],
    *["alltoall", "alltoallv", "neighbors", "reduce", "allreduce", "iallreduce", "reduce_scatter"],
    *["gatherv", "scatterv", "allgatherv"],
    *["scan", "put_fence", "put_post_start", "put_get", "put_get_dynamic", "lock_accumulate"],
    *["write_read", *SIZELESS],
]
SIZES = [1, 8, 101, 1024, 5001, 16384, 16385, 65536, 65537, 300001, 1 << 20, 1 << 23, 1 << 28]
RANDOM_SIZE_BOUNDS = [1, 1 << 6, 1 << 11, 1 << 15, 1 << 19, 1 << 23]  # one size from each interval
MAX_COUNTED_RATIO = 4  # in the capped mean, so that a few large gains cannot hide the other points
MAX_BUFFER_BYTES = 1 << 30  # of one buffer on all ranks together

Point = tuple[str, int]  # a family and a size
Trial = tuple[float, float]  # microseconds, and the cache line latency in nanoseconds


@dataclass
class Library:
    """A table of libraries.toml."""

    name: str
    launch: str
    c: str = ""
    fortran: str = ""
    python: str = ""
    bind: str = ""
    hosts: str = ""
    env: dict[str, str] = field(default_factory=dict)
    tcp: dict[str, str] = field(default_factory=dict)

    def get_environment(self, tcp: bool) -> dict[str, str]:
        chosen = self.env | (self.tcp if tcp else {})
        return os.environ | {name: os.path.expandvars(value) for name, value in chosen.items()}


def split_command(command: str) -> list[str]:
    return [os.path.expandvars(word) for word in shlex.split(command)]


def build_benchmark(library: Library, language: str, build_directory: Path) -> list[str]:
    """Returns the command that runs the benchmark."""
    tool = split_command(getattr(library, language))
    sources = [str(BENCH_DIRECTORY / name) for name in SOURCES[language]]
    if language == "python":
        return [*tool, *sources]
    program = str(build_directory / library.name)
    subprocess.run(
        [*tool, "-O3", *sources, "-o", program], env=library.get_environment(False), check=True
    )
    return [program]


def draw_sizes(seed: int) -> list[int]:
    """Returns sizes that are uniformly distributed on a logarithmic scale."""
    generator = random.Random(seed)
    return [
        round(low * (high / low) ** generator.random())
        for low, high in itertools.pairwise(RANDOM_SIZE_BOUNDS)
    ]


def list_points(families: list[str], sizes: list[int], ranks: int) -> list[Point]:
    def fits(family: str, size: int) -> bool:
        blocks = 32 if family == "stream" else ranks
        return size * blocks * ranks <= MAX_BUFFER_BYTES and (family != "partitioned" or size >= 16)

    return [(f, s) for f in families for s in ([1] if f in SIZELESS else sizes) if fits(f, s)]


def run_job(
    library: Library, program: list[str], points: list[Point], args: argparse.Namespace
) -> str:
    """Returns what the job printed. A library that fails or hangs loses the rest of its points."""
    bind = split_command(library.bind) if args.ranks <= len(os.sched_getaffinity(0)) else []
    command = ["timeout", "-k", "2", str(args.timeout)]
    if args.hosts:
        slot_count = args.ranks // args.hosts
        host_list = ",".join(f"host{index + 1}:{slot_count}" for index in range(args.hosts))
        command += [*split_command(library.hosts), host_list]
    else:
        command += [*split_command(library.launch), *bind]
    command += ["-n", str(args.ranks), *program, *(f"{family}:{size}" for family, size in points)]
    environment = library.get_environment(args.tcp)
    job = subprocess.run(
        command, env=environment, input="", capture_output=True, text=True, check=False
    )
    if job.returncode:
        print(f"{library.name} failed {points[0][0]} with status {job.returncode}", file=sys.stderr)
    return job.stdout


def compute_comparable_medians(trials: dict[str, list[Trial]]) -> dict[str, float]:
    """Each library's median time at the most common core-to-core latency."""

    def filter_times(latency: float) -> dict[str, list[float]]:
        similar = {
            name: [time for time, other in found if latency / 2 <= other <= latency * 2]
            for name, found in trials.items()
        }
        return {name: times for name, times in similar.items() if times}

    candidates = [filter_times(latency) for found in trials.values() for _, latency in found]
    best = max(candidates, key=lambda times: (len(times), sum(map(len, times.values()))))
    return {name: statistics.median(times) for name, times in best.items()}


def print_report(times: dict[Point, dict[str, float]], names: list[str]) -> None:
    baseline, peers = names[0], [name for name in names if not name.startswith("dunlin")]
    ratios: dict[str, dict[Point, float]] = defaultdict(dict)
    print(
        f"{'microseconds':26}" + "".join(f"{name:>12}" for name in names) + "  fastest peer/first"
    )
    for point, by_library in times.items():
        speedups = {
            peer: by_library[peer] / by_library[baseline]
            for peer in peers
            if peer in by_library and baseline in by_library
        }
        for peer, ratio in (
            speedups | {"the fastest peer": min(speedups.values())} if speedups else {}
        ).items():
            ratios[peer][point] = ratio
        cells = "".join(
            f"{by_library[name]:12.3f}" if name in by_library else f"{'-':>12}" for name in names
        )
        print(
            f"{point[0]:16}{point[1]:10}{cells}"
            + (f"{min(speedups.values()):8.2f}" if speedups else "")
        )
    for peer, by_point in ratios.items():
        (family, size), worst = min(by_point.items(), key=lambda item: item[1])
        mean = statistics.geometric_mean(by_point.values())
        capped_mean = statistics.geometric_mean(
            min(ratio, MAX_COUNTED_RATIO) for ratio in by_point.values()
        )
        print(
            f"against {peer}: geometric mean {mean:.2f}x, capped mean {capped_mean:.2f}x over "
            f"{len(by_point)} points, {sum(ratio < 1 for ratio in by_point.values())} slower, "
            f"worst {worst:.2f}x ({family}:{size})"
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "libraries", nargs="+", help="tables of the configuration; Dunlin comes first"
    )
    parser.add_argument("--configuration", type=Path, default=BENCH_DIRECTORY / "libraries.toml")
    parser.add_argument("--language", choices=SOURCES, default="c")
    parser.add_argument("--families", nargs="+", choices=FAMILIES, metavar="FAMILY")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, metavar="BYTES")
    parser.add_argument("--random", type=int, metavar="SEED", help="five random sizes instead")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--tcp", action="store_true", help="over TCP instead of shared memory")
    parser.add_argument("--hosts", type=int, help="spread the ranks over the hosts of with-hosts")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--timeout", type=int, default=20, help="seconds for one family's job")
    parser.add_argument("--csv", type=Path, help="also write the times here, for plot.py")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    tables = tomllib.loads(args.configuration.read_text())
    for name in args.libraries:
        if args.language not in tables.get(name, {}):
            sys.exit(f"{args.configuration} has no {args.language} command for {name}")
    libraries = [Library(name, **tables[name]) for name in args.libraries]
    families = args.families or (FAMILIES if args.language == "c" else ["pingpong", "allreduce"])
    if not args.families and (args.tcp or args.ranks > 2):
        families = [family for family in families if family not in LOCAL]

    sizes = args.sizes if args.random is None else draw_sizes(args.random)

    trials: dict[Point, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as build_directory:
        programs = [
            build_benchmark(library, args.language, Path(build_directory)) for library in libraries
        ]
        for family in families * args.rounds:
            points = list_points([family], sizes, args.ranks)
            by_text = {f"{family}:{size}": (family, size) for _, size in points}
            for library, program in zip(libraries, programs) if points else []:
                for line in map(str.split, run_job(library, program, points, args).splitlines()):
                    if len(line) == 3 and line[0] in by_text:
                        trials[by_text[line[0]]][library.name].append(
                            (float(line[1]), float(line[2]))
                        )

    times = {point: compute_comparable_medians(found) for point, found in trials.items()}
    print_report(times, args.libraries)
    if args.csv:
        with args.csv.open("w", newline="") as file:
            csv.writer(file).writerows(
                (*point, name, time)
                for point, by_library in times.items()
                for name, time in by_library.items()
            )


if __name__ == "__main__":
    main()
