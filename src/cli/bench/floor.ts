// The least that a handoff between sessions can take: one socket's delete, until another's watch event.
import { randomUUID } from 'node:crypto';
import { nullIf } from '../../client/errors.js';
import * as op from '../../protocol/operations.js';
import { ANY_VERSION, CreateMode, OPEN_ACL } from '../../protocol/records.js';
import type { BareSocket } from './bare-socket.js';
import type { QueuePlan } from './steady-queue.js';
import { pause, type Timing, Window } from './timing.js';

/**
 * Fills the directory, and resolves to a function that takes samples. The conditions are those of a `SteadyQueue`: the
 * directory is as full, the names are as long, the sockets take turns, and the next node is made and watched during a
 * pause of the same length. It needs two sockets or more. They know no chroot, so the directory must include it.
 */
export async function floorOn(
  sockets: BareSocket[],
  { directory, waiters, holdMs }: Omit<QueuePlan, 'sessions'>,
): Promise<(timing: Timing) => Promise<number[]>> {
  const prefix = `${directory}/_c_${randomUUID()}-lock-`;
  const node = { path: prefix, data: null, acl: OPEN_ACL, flags: CreateMode.EPHEMERAL_SEQUENTIAL };
  const socketAt = (turn: number): BareSocket => sockets[turn % sockets.length] as BareSocket;
  const unlessLost = <Result>(work: Promise<Result>): Promise<Result> =>
    Promise.race([work, ...sockets.map(({ lost }) => lost)]);
  let turn = 0;

  async function measure(timing: Timing): Promise<number[]> {
    const window = new Window(timing);
    const samplesMs: number[] = [];
    for (; !window.isOver(performance.now()) || samplesMs.length === 0; turn++) {
      const [holder, waiter] = [socketAt(turn), socketAt(turn + 1)];
      const held = holdMs > 0 ? pause(holdMs) : undefined;
      const { path } = await holder.call(op.create, node);
      // In an ensemble, the waiter's server may not have the node yet.
      while (!(await waiter.call(op.getData, { path, watch: true }).catch(nullIf('NO_NODE'))));
      const deletion = holder.prepare(op.remove, { path, version: ANY_VERSION });
      const event = new Promise<number>((resolve) => {
        waiter.onEvent = resolve;
      });
      const outcome = Promise.all([event, deletion.reply]);
      await held;
      const sentAt = performance.now();
      deletion.send();
      const [heardAt] = await outcome;
      if (window.isOpen(heardAt)) samplesMs.push(heardAt - sentAt);
    }
    return samplesMs;
  }

  await unlessLost(Promise.all(Array.from({ length: waiters }, (_, place) => socketAt(place).call(op.create, node))));
  return (timing) => unlessLost(measure(timing));
}
