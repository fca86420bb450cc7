"""A kazoo client that answers one line for each command it reads. See peers.ts and workshop.ts."""
import contextlib
import sys
import time
from pathlib import Path

from kazoo.client import KazooClient

hosts, path, directory, name = sys.argv[1:]
workshop = Path(directory)
client = KazooClient(hosts, timeout=30)
client.start(timeout=30)
locks = {
    "lock": client.Lock(path, name),
    "lock-with-pattern": client.Lock(path, name, extra_lock_patterns=["-lock-"]),
    "none": contextlib.nullcontext(),
}


def note(step):
    with open(workshop / "journal", "a") as journal:
        journal.write(f"{step} {name} add\n")


def add():
    note("enter")
    with open(workshop / "counter", "r+b", buffering=0) as counter:
        value = int(counter.read(10))
        time.sleep(0.005)
        counter.seek(0)
        counter.write(b"%010d" % (value + 1))
    note("leave")


def work(lock):
    additions = 0
    while not (workshop / "stop").exists():
        with lock:
            add()
        additions += 1
    return additions


commands = {
    "try": lambda lock: str(lock.acquire(blocking=False)).lower(),
    "contenders": lambda lock: ",".join(lock.contenders()),
    "work": work,
}

print("ready", flush=True)
for line in sys.stdin:
    command, recipe = line.split()
    print(commands[command](locks[recipe]), flush=True)
client.stop()
