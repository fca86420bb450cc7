// One party's view of a run: who is there, what they have to say, and the cleaning up.
import type { ZooKeeper } from '../../../client/api/zookeeper.js';
import { hasCode, nullIf } from '../../../client/errors.js';
import { childOf } from '../../../client/paths.js';
import { Exit } from '../../command.js';
import { warn } from '../../terminal.js';
import type { Invitation, Plan } from '../plan.js';
import { explainRefusal, persist } from '../scratch.js';
import type { Target } from '../target.js';
import { formatMs } from '../timing.js';
import { checkPlans, MeetingError, readSeats, type Seat, seatData, takeSeat } from './seats.js';

/** In characters, which are ASCII. Well under a server's limit for one node. */
const CHUNK = 200_000;

export class Meeting {
  /** This party's number, from 0. */
  seat = -1;
  seats: Seat[] = [];
  readonly #zk: ZooKeeper;
  readonly #parent: string;
  readonly #root: string;
  readonly #invitation: Invitation;
  readonly #stop: AbortController;
  #run: bigint | undefined;
  #exchanges = 0;

  /** `stop` is aborted if another party leaves in mid-run. */
  constructor(zk: ZooKeeper, parent: string, invitation: Invitation, stop: AbortController) {
    this.#zk = zk;
    this.#parent = parent;
    this.#root = childOf(parent, `zk-baton-bench-join-${invitation.name}`);
    this.#invitation = invitation;
    this.#stop = stop;
  }

  /** All nodes of the run go below it. */
  get scratch(): string {
    return `${this.#root}/run-${this.#run}`;
  }

  async gather(plan: Plan, target: Target): Promise<void> {
    const { name, timeoutMs } = this.#invitation;
    const { signal } = this.#stop;
    const deadline = AbortSignal.timeout(timeoutMs);
    let state = '';
    const waiting = (next: string): undefined => {
      if (next !== state) warn(`waiting at "${name}": ${next}`);
      state = next;
      return undefined;
    };
    const look = async (changed: () => void): Promise<Seat[] | undefined> => {
      if (this.seat < 0) await this.#makeRoot();
      const { seats, running } = await readSeats(this.#zk, this.#root, signal, changed);
      if (this.seat < 0) {
        if (running.length > 0 && running.length !== running[0]?.plan.parties) return waiting('another run is ending');
        if (running.length === 0) checkPlans(seats, plan);
        if (running.length > 0 || seats.length >= plan.parties) {
          const who = seats.map(({ identity }) => identity).join(', ');
          throw new MeetingError(`"${name}" already has all its parties (${who}); choose another name`, Exit.BUSY);
        }
        const free = [...seats.keys(), seats.length].find((index) => seats[index]?.index !== index) as number;
        if (await takeSeat(this.#zk, `${this.#root}/seat-${free}`, seatData(plan, target), signal)) this.seat = free;
        return undefined;
      }
      checkPlans(seats, plan);
      return seats.length === plan.parties ? seats : waiting(`${seats.length} of ${plan.parties} parties are here`);
    };
    // The last party of an earlier run may remove the meeting's node just as we come.
    const lookAgainIfGone = (changed: () => void): Promise<Seat[] | undefined> =>
      look(changed).catch((error: unknown) =>
        hasCode(error, 'NO_NODE') && this.seat < 0 ? void changed() : Promise.reject(error),
      );
    this.seats = await this.#until(lookAgainIfGone, deadline).catch((error: unknown) => {
      if (error !== deadline.reason) throw error;
      throw new MeetingError(
        `gave up at "${name}" after ${formatMs(timeoutMs)}, when ${state || 'nobody had come'}; all parties need the same --join, --path and chroot`,
      );
    });
    this.#run = this.seats.toSorted((a, b) => Number(b.zxid - a.zxid))[0]?.zxid;
    await this.#zk.create(this.scratch, null, { container: true, signal }).catch(nullIf('NODE_EXISTS'));
    await Promise.all(this.seats.map((seat) => this.#watchSeat(seat)));
    await this.exchange(null);
  }

  /** Posts this party's value, and resolves to all parties' once they have posted theirs. */
  async exchange<Value>(value: Value): Promise<Value[]> {
    const { signal } = this.#stop;
    const step = this.#exchanges++;
    const pathOf = (seat: number, part: number | 'parts'): string => `${this.scratch}/said-${step}-${seat}-${part}`;
    const text = JSON.stringify(value);
    const count = Math.ceil(text.length / CHUNK);
    const post = (part: number | 'parts', data: string): Promise<unknown> =>
      this.#zk.create(pathOf(this.seat, part), data, { ephemeral: true, signal });
    for (let part = 0; part < count; part++) await post(part, text.slice(part * CHUNK, (part + 1) * CHUNK));
    await post('parts', String(count));
    const read = async (path: string): Promise<string> => String((await this.#zk.getData(path, { signal })).data);
    return Promise.all(
      this.seats.map(async ({ index }) => {
        await this.#until(
          async (watch) => (await this.#zk.exists(pathOf(index, 'parts'), { watch, signal })) ?? undefined,
        );
        const length = Number(await read(pathOf(index, 'parts')));
        return JSON.parse((await Promise.all(Array.from({ length }, (_, part) => read(pathOf(index, part))))).join(''));
      }),
    );
  }

  /** Stays until the others have read our results. Whatever goes wrong now, we have theirs. */
  async part(): Promise<void> {
    await this.exchange(null).catch(() => {});
  }

  /** The last party of a run removes its nodes, and the meeting's too unless the next run has begun to gather. */
  leave(): Promise<void> {
    return persist(this.#zk, this.#root, async (signal) => {
      if (!(await this.#zk.exists(this.#root, { signal }))) return;
      const seat = `${this.#root}/seat-${this.seat}`;
      const own = this.seat < 0 ? null : await this.#zk.exists(seat, { signal });
      if (own?.ephemeralOwner === this.#zk.sessionId) await this.#zk.delete(seat, { signal });
      const { seats } = await readSeats(this.#zk, this.#root, signal);
      const run = this.#run;
      if (run !== undefined && seats.every(({ zxid }) => zxid > run)) {
        await this.#zk.delete(this.scratch, { recursive: true, signal }).catch(nullIf('NO_NODE'));
      }
      await this.#zk.delete(this.#root, { signal }).catch(nullIf('NOT_EMPTY'));
    });
  }

  async #makeRoot(): Promise<void> {
    await this.#zk
      .create(this.#root, null, { container: true, signal: this.#stop.signal })
      .catch(nullIf('NODE_EXISTS'))
      .catch((error: unknown) => Promise.reject(explainRefusal(error, this.#parent)));
  }

  async #watchSeat({ index, zxid, identity }: Seat): Promise<void> {
    const gone = (): void => this.#stop.abort(new MeetingError(`the party ${identity} left or died in mid-run`));
    const stat = await this.#zk.exists(`${this.#root}/seat-${index}`, { watch: gone, signal: this.#stop.signal });
    if (stat?.czxid !== zxid) gone();
  }

  /** Looks again whenever the watch that `look` was given fires, until it finds something. */
  async #until<Found>(
    look: (changed: () => void) => Promise<Found | undefined>,
    deadline?: AbortSignal,
  ): Promise<Found> {
    const signals = deadline ? [this.#stop.signal, deadline] : [this.#stop.signal];
    const ended = new AbortController();
    let wake = (): void => {};
    for (const signal of signals) signal.addEventListener('abort', () => wake(), { signal: ended.signal });
    try {
      for (;;) {
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        for (const signal of signals) signal.throwIfAborted();
        const found = await look(wake);
        if (found !== undefined) return found;
        await woken;
      }
    } finally {
      ended.abort();
    }
  }
}
