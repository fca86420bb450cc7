// Every wait ends in exactly one grant or failure, every grant in exactly one release, and the messages tell the truth.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { World } from '../world.js';

/** The fields of all the lock channels. */
export interface Message {
  readonly id: number;
  readonly lock: string;
  readonly key?: string;
  readonly locks?: readonly string[];
  readonly reason?: string;
  readonly path?: string;
  readonly token?: bigint;
  readonly waitedMs?: number;
  readonly heldMs?: number;
  readonly error?: unknown;
}

type Step = 'wait' | 'requeue' | 'grant' | 'fail' | 'loss' | 'release';

/** What the channels have said about one acquire. */
export interface Story {
  readonly who: string;
  state: 'wait' | 'grant' | 'loss' | 'over';
  /** The latest message of each kind, and when it came. */
  readonly heard: Partial<Record<Step, Message & { readonly at: number }>>;
}

const STEPS: Record<string, { readonly from: readonly Story['state'][]; readonly to: Story['state'] }> = {
  requeue: { from: ['wait'], to: 'wait' },
  grant: { from: ['wait'], to: 'grant' },
  fail: { from: ['wait'], to: 'over' },
  loss: { from: ['grant'], to: 'loss' },
  release: { from: ['grant', 'loss'], to: 'over' },
};
const resolved = Promise.resolve();

export class Channels {
  readonly #world: World;
  readonly #stories = new Map<number, Story>();
  readonly #listeners = new Map<string, (message: unknown) => void>();
  /** The story that the next wait begins. */
  #expected: Story | undefined;

  constructor(world: World) {
    this.#world = world;
    for (const step of world.isUnobserved ? [] : ['wait', ...Object.keys(STEPS)]) {
      this.#listeners.set(`zk-baton:lock:${step}`, (message) => this.#hear(step as Step, message as Message));
    }
    for (const [name, listener] of this.#listeners) subscribe(name, listener);
  }

  /** Makes a call that starts an acquire. Messages come from microtasks, so its first comes between these two. */
  follow<Result>(who: string, call: () => Result): [Result, Story] {
    const story: Story = { who, state: 'wait', heard: {} };
    void resolved.then(() => {
      this.#expected = story;
    });
    const result = call();
    void resolved.then(() => {
      this.#expected = undefined;
    });
    return [result, story];
  }

  stop(): void {
    for (const [name, listener] of this.#listeners) unsubscribe(name, listener);
  }

  /** Once every client is closed. A killed process finishes no story. */
  checkAllTold(): void {
    if (this.#world.clients.some(({ isKilled }) => isKilled)) return;
    for (const { who, state } of this.#stories.values()) {
      if (state !== 'over') this.#world.fail('channels', `nothing followed the lock:${state} of ${who}`);
    }
  }

  #hear(step: Step, message: Message): void {
    const world = this.#world;
    const known = this.#stories.get(message.id);
    const story = known ?? this.#expected ?? { who: message.lock, state: 'wait', heard: {} };
    const rule = STEPS[step];
    if (known ? !rule?.from.includes(story.state) : rule) {
      world.fail('channels', `lock:${step} came for ${story.who}, whose state was ${known?.state}`);
    }
    if (!known) this.#expected = undefined;
    this.#stories.set(message.id, story);
    story.state = rule?.to ?? 'wait';
    story.heard[step] = { ...message, at: world.clock.now };
    if (step === 'requeue') world.clock.note?.(story.who, `joins again: ${message.reason}`);
    const fault = this.#faultOf(step, message, story);
    if (fault) world.fail('channels', `lock:${step} of ${story.who} ${fault}`);
  }

  #faultOf(
    step: Step,
    { reason, waitedMs, heldMs, error, path, token }: Message,
    { heard }: Story,
  ): string | undefined {
    const world = this.#world;
    const since = (step === 'release' ? heard.grant : heard.wait)?.at ?? 0;
    const [toldMs, passedMs] = [waitedMs ?? heldMs, world.clock.now - since];
    // A suspend stops the client's clock, and a release is told only when it is done.
    const leastMs = step === 'release' || world.hasStruck('suspended', 'stalled') ? 0 : 0.96 * passedMs - 1;
    if (toldMs !== undefined && world.errand !== 'local-runs' && !(toldMs >= leastMs && toldMs <= 1.04 * passedMs + 1))
      return `tells of ${toldMs} ms, where ${passedMs} have passed`;
    if (step === 'requeue' && !['expired', 'deleted', 'unproven'].includes(reason ?? '')) return `says ${reason}`;
    if (step === 'release' && error && world.history.faults.length === 0 && !world.errand)
      return `has the error ${error}`;
    if ((step === 'release' || step === 'loss') && (path !== heard.grant?.path || token !== heard.grant?.token))
      return 'names another node than its grant did';
    return undefined;
  }
}
