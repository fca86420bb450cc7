"""kazoo's Lock behind the checker's lines. The argument "defaults" leaves out the pattern and the listener."""
import sys

from kazoo.client import KazooClient, KazooState

is_tuned = sys.argv[1:] != ["defaults"]
held = None


def on_state(state):
    global held
    if held and state != KazooState.CONNECTED:
        held = None
        print("lost", flush=True)


for line in sys.stdin:
    command, *words = line.split()
    try:
        if command == "connect":
            client = KazooClient(f"{words[0]}:{words[1]}", timeout=int(words[2]) / 1000)
            if is_tuned:
                client.add_listener(on_state)
            client.start()
            answer = f"connected {client.client_id[0]}"
        elif command == "lock":
            lock = client.Lock(words[0], extra_lock_patterns=["-lock-"] if is_tuned else [])
            lock.acquire()
            held, answer = lock, "locked"
        else:
            held = None
            lock.release()
            answer = "unlocked"
    except Exception as error:
        answer = f"error {error!r}"
    print(answer, flush=True)
