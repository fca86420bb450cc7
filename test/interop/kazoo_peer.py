"""A kazoo client that answers one line for each command it reads. See peers.ts and workshop.ts."""
import contextlib
import sys
import threading
import time
from pathlib import Path

from kazoo.client import KazooClient
from kazoo.recipe.election import Election

hosts, path, directory, name = sys.argv[1:]
workshop = Path(directory)
# Without retries, a counter fails at its first conflict.
client = KazooClient(hosts, timeout=30, command_retry={"max_tries": -1, "delay": 0.001, "max_delay": 0.02})
client.start(timeout=30)
locks = {
    "lock": client.Lock(path, name),
    "lock-with-pattern": client.Lock(path, name, extra_lock_patterns=["-lock-"]),
    "election": client.Election(path, name),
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
        if isinstance(lock, Election):
            lock.run(add)
        else:
            with lock:
                add()
        additions += 1
    return additions


def lead(election):
    """Answers once it is the leader, and stays so."""
    elected = threading.Event()

    def term():
        elected.set()
        threading.Event().wait()

    threading.Thread(target=election.run, args=[term], daemon=True).start()
    elected.wait()
    return "leading"


def count(amount, times):
    """Adds the amount to the shared counter so many times, and returns its value."""
    counter = client.Counter(path)
    for _ in range(int(times)):
        counter += int(amount)
    return counter.value


rounds = []


def enter(size):
    rounds.append(client.DoubleBarrier(path, int(size)))
    rounds[-1].enter()
    return "entered" if rounds[-1].participating else "failed"


queue = client.LockingQueue(path)


def take(seconds):
    value = queue.get(float(seconds))
    return "nothing" if value is None else value.decode()


def drain():
    """Consumes items up to one that says "stop", and returns the others."""
    values = []
    while True:
        value = queue.get().decode()
        assert queue.consume()
        if value == "stop":
            return ",".join(values)
        values.append(value)


commands = {
    "lead": lambda recipe: lead(locks[recipe]),
    "try": lambda recipe: str(locks[recipe].acquire(blocking=False)).lower(),
    "contenders": lambda recipe: ",".join(locks[recipe].contenders()),
    "work": lambda recipe: work(locks[recipe]),
    "add": count,
    "set-barrier": lambda: client.Barrier(path).create() or "set",
    "remove-barrier": lambda: client.Barrier(path).remove() and "removed",
    "wait-barrier": lambda: client.Barrier(path).wait() and "passed",
    "enter": enter,
    "leave": lambda: rounds.pop().leave() or "left",
    "put": lambda value, priority: queue.put(value.encode(), int(priority)) or "put",
    "take": take,
    "consume": lambda: queue.consume() and "consumed",
    "release": lambda: queue.release() and "released",
    "drain": drain,
}

print("ready", flush=True)
for line in sys.stdin:
    command, *arguments = line.split()
    print(commands[command](*arguments), flush=True)
client.stop()
