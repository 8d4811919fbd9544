"""placement_model.py SEED CASES: compares mpirun's placement with the rules of docs/mpirun.md."""
# mypy: ignore-errors

import itertools
import random
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

rng = random.Random(int(sys.argv[1]))


class Refused(Exception):
    pass


def make_machine(name):
    """Sockets of cores of processors, numbered as Linux does. Some cores lack a thread, or all."""
    sockets, cores, threads = rng.randint(1, 3), rng.randint(1, 5), rng.randint(1, 2)
    count = sockets * cores
    numbers = [[core + count * thread for thread in range(threads)] for core in range(count)]
    indexes = ",".join(str(number) for core in numbers for number in core)
    if rng.random() < 0.5:
        numbers[1:] = [core[: rng.choice([0, 1, 1, 2, 2])] for core in numbers[1:]]
    mask = sum(1 << number for core in numbers for number in core)
    shape = f"package:{sockets} core:{cores} pu:{threads}(indexes={indexes})"
    command = ["lstopo-no-graphics", "--input", shape, "--restrict", hex(mask), f"{name}.xml"]
    subprocess.run(command, check=True, capture_output=True)
    groups = (numbers[first : first + cores] for first in range(0, count, cores))
    return [kept for group in groups if (kept := [frozenset(core) for core in group if core])]


@dataclass(eq=False)
class Host:
    name: str
    sockets: list
    slots: int
    most: int
    ranks: int = 0
    load: Counter = field(default_factory=Counter)
    first_cores: Counter = field(default_factory=Counter)

    @property
    def cores(self):
        return [core for socket in self.sockets for core in socket]


@dataclass
class Program:
    count: int  # 0 for as many as fit.
    by: str
    each: int  # For ppr.
    width: int  # PE=N, or 0 for --bind-to core.
    rank_by: str

    def words(self):
        rule = (f"ppr:{self.each}:" if self.each else "") + self.by
        words = ["--map-by", rule + (f":PE={self.width}" if self.width else "")]
        words += ["--bind-to", "core", "--rank-by", self.rank_by]
        return words + (["-n", str(self.count)] if self.count else []) + ["true"]

    def quota(self, host):
        return self.each * (len(host.sockets) if self.by == "socket" else 1) or host.slots

    def claim(self, host, nth):
        """The cores for its nth rank on the host, or None."""
        width = self.width or 1
        homes = [host.cores]
        if self.by == "socket" and self.each:
            homes = [host.sockets[nth // self.each]]
        elif self.by == "socket" and len(host.sockets) < len(host.cores):
            homes = host.sockets
        home = min(
            homes,
            key=lambda cores: (
                sum(not host.load[core] for core in cores) < width,
                sum(host.first_cores[core] for core in cores),
            ),
        )
        cores = sorted(home, key=lambda core: host.load[core])[:width]
        is_shared = self.width and any(host.load[core] for core in cores)
        if len(cores) < width or is_shared or host.most and host.ranks == host.most:
            return None
        host.ranks += 1
        host.load.update(cores)
        host.first_cores[cores[0]] += 1
        return cores

    def offers(self, hosts, given, full):
        """The hosts in the order in which they are offered a rank."""
        with_slots = [host for host in hosts if host.ranks < host.slots]
        rounds = itertools.chain([(1, with_slots)], ((n, hosts) for n in itertools.count(1)))
        for number, some in rounds:

            def is_due(host, number=number):
                used = given[host] if self.each else host.ranks
                return host not in full and used < self.quota(host) * number

            while any(map(is_due, some)):
                for host in some:
                    while is_due(host):
                        yield host
                        if self.by == "node" and not self.each:
                            break
            if len(full) == len(hosts):
                return

    def place(self, hosts):
        given, full, ranks = Counter(), set(), []
        for host in self.offers(hosts, given, full):
            if (self.each or not self.count) and given[host] == self.quota(host):
                full.add(host)
            elif cores := self.claim(host, given[host]):
                ranks.append((host, given[host], cores))
                given[host] += 1
            elif self.each and (given[host] or not host.ranks):
                raise Refused
            else:
                full.add(host)
            if ranks and len(ranks) == self.count:
                break
        if len(ranks) < max(self.count, 1):
            raise Refused
        keys = {
            "slot": lambda host, nth, _: (hosts.index(host), nth),
            "node": lambda host, nth, _: (nth, hosts.index(host)),
            "fill": lambda host, nth, cores: (hosts.index(host), host.cores.index(cores[0]), nth),
        }
        ranks.sort(key=lambda rank: keys[self.rank_by](*rank))
        return [(host.name, frozenset().union(*cores)) for host, _, cores in ranks]


def run(hosts, words):
    """Each rank's host and processors, or None after a refusal."""
    lines = [
        f"{h.name} slots={h.slots}" + (f" max_slots={h.most}" if h.most else "") for h in hosts
    ]
    Path("hosts").write_text("\n".join(lines))
    command = ["mpirun", "--ssh", "./ssh", "--hostfile", "hosts", "--report-bindings", *words]
    Path("case").write_text("\n".join([*lines, " ".join(command)]))
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    found = re.findall(
        r"rank (\d+) on (\S+) is (?:not bound|bound to processors (.*))", result.stderr
    )
    if result.returncode == 2 and not found:
        return None
    assert result.returncode == 0, result.stderr

    def numbers(text):
        ranges = ([int(end) for end in part.split("-")] for part in text.split(",") if part)
        return frozenset(number for ends in ranges for number in range(ends[0], ends[-1] + 1))

    return [(host, numbers(text)) for _, host, text in sorted(found, key=lambda r: int(r[0]))]


def random_host(index):
    machine, slots = rng.choice(list(machines)), rng.randint(1, 5)
    most = rng.choice([0, 0, slots, slots + 2])
    return Host(f"h{index}-{machine}", machines[machine], slots, most)


def random_program():
    by = rng.choice(["slot", "node", "socket"])
    each = rng.choice([0, 0, 1, 2]) if by != "slot" else 0
    count = rng.choice([0, rng.randint(1, 3), rng.randint(1, 9)])
    return Program(
        count, by, each, rng.choice([0, 0, 1, 2, 3]), rng.choice(["slot", "node", "fill"])
    )


def check_options():
    hosts = [random_host(index) for index in range(rng.randint(1, 3))]
    programs = [random_program() for _ in range(rng.choice([1, 1, 2, 3]))]
    found = run(hosts, [word for each in programs for word in [":", *each.words()]][1:])
    try:
        expected = [rank for program in programs for rank in program.place(hosts)]
    except Refused:
        expected = None
    assert found == expected, f"found {found}, expected {expected}"
    return "refused" if found is None else "placed"


def check_default():
    """Shares never overlap, leave nothing idle, and split a core only when they must."""
    host = random_host(0)
    host.most = 0
    processors = frozenset().union(*host.cores)
    count = rng.choice([len(host.cores), rng.randint(1, len(processors) + 1)])
    shares = [share for _, share in run([host], ["-n", str(count), "true"])]
    assert len(shares) == count
    if count == 1 or count > len(processors):
        assert not any(shares), shares
        return "unbound"
    assert all(shares) and sorted(itertools.chain(*shares)) == sorted(processors), shares
    ranks_on_core = [sum(bool(core & share) for share in shares) for core in host.cores]
    cores_of_rank = [sum(bool(core & share) for core in host.cores) for share in shares]
    assert max(ranks_on_core if count <= len(host.cores) else cores_of_rank) == 1, shares
    return "shared"


machines = {f"m{index}": make_machine(f"m{index}") for index in range(int(sys.argv[2]) // 15)}
outcomes = Counter()
try:
    for case in range(int(sys.argv[2])):
        outcomes[check_options() if case % 4 else check_default()] += 1
except AssertionError:
    print(Path("case").read_text(), machines, file=sys.stderr)
    raise
print(dict(outcomes))
assert min(outcomes[kind] for kind in ("placed", "refused", "shared")) > 5, outcomes
