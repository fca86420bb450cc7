// What one stage has to work with, and the ways in which it waits for the program.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ZooKeeper } from '../../src/index.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import type { Program } from './program.js';
import * as sample from './samples.js';
import { fieldOf, type Seen, type Wire } from './wire.js';

/** The server grants less than the program is told to ask for. */
export const TIMEOUT_MS = { asked: 30_000, granted: 6000 };
/** Long enough for a session that the program has abandoned to expire. */
export const PATIENCE_MS = 15_000;

export class StageFailure extends Error {}

export const quote = (text: string): string => JSON.stringify(text.length > 120 ? `${text.slice(0, 120)}...` : text);

export class Trial {
  /** A frame that a correct client might send at this point, for the report. */
  expected = sample.connect(TIMEOUT_MS.asked);
  /** The lines so far, for the report. */
  readonly dialogue: string[] = [];

  constructor(
    readonly program: Program,
    readonly wire: Wire,
    /** The checker's own client, which reaches the server directly. */
    readonly zk: ZooKeeper,
    /** A fresh node for this stage. */
    readonly path: string,
    readonly patienceMs: number,
    readonly signal: AbortSignal | undefined,
  ) {}

  check(condition: unknown, problem: string): asserts condition {
    if (!condition) throw new StageFailure(problem);
  }

  /** Polls until `probe` gives something, or gives undefined after `withinMs`. Any fault ends the stage. */
  async poll<T>(probe: () => T | Promise<T>, withinMs = this.patienceMs): Promise<T | undefined> {
    for (const deadline = performance.now() + withinMs; ; await sleep(10, null, { signal: this.signal })) {
      const isLate = performance.now() > deadline;
      if (this.wire.fault) throw new StageFailure(this.wire.fault);
      const result = await probe();
      if (result) return result;
      if (this.program.fault) throw new StageFailure(this.program.fault);
      if (isLate) return undefined;
    }
  }

  tell(command: string, expected = this.expected): void {
    this.expected = expected;
    this.dialogue.push(`checker: ${command}`);
    this.program.tell(command);
  }

  /** Tells the report of something that the checker has done to the program. */
  note(event: string): void {
    this.dialogue.push(`(${event})`);
  }

  takeLine(): string | undefined {
    const line = this.program.lines.shift();
    if (line) this.dialogue.push(`program: ${line.slice(0, 120)}`);
    return line;
  }

  /** The words of the next line after its first, which must be `word`. `hint` is a likely reason for silence. */
  async answer(word: string, hint = '', withinMs = this.patienceMs): Promise<string[]> {
    const line = await this.poll(() => this.takeLine(), withinMs);
    if (!line) throw new StageFailure(`No line "${word}" came in ${withinMs / 1000} s. ${this.#whySilent(hint)}`);
    const [first, ...rest] = line.split(/\s+/);
    this.check(first === word, `Expected the line "${word}" and got ${quote(line)}. Only answers go to stdout.`);
    return rest;
  }

  /** As `poll`, but the program must say nothing meanwhile, for this reason. */
  silently<T>(because: string, probe: () => T | Promise<T>, withinMs?: number): Promise<T | undefined> {
    return this.poll(() => {
      const line = this.takeLine();
      if (line) throw new StageFailure(`The program said ${quote(line)} ${because}.`);
      return probe();
    }, withinMs);
  }

  /** The first request since `mark`, a count of `wire.seen`, that watches something under the stage's node. */
  watchSince(mark: number): Seen | undefined {
    const isWatch = (frame: Seen): boolean => fieldOf(frame, 'watch') === true || frame.decoded.name === 'addWatch';
    return this.wire.seen
      .slice(mark)
      .find((frame) => frame.direction === 'toServer' && frame.path?.startsWith(this.path) && isWatch(frame));
  }

  /** Every stage begins so. The first answer gets longer, since the command may have to compile the program. */
  async connect(): Promise<void> {
    this.tell(`connect ${LOOPBACK} ${this.wire.port} ${TIMEOUT_MS.asked}`);
    const [said = ''] = await this.answer('connected', '', 2 * this.patienceMs);
    const id = this.wire.session?.id;
    this.check(id !== undefined, 'The program said "connected", but the server has given it no session.');
    this.check(
      /^(\d+|0x[\da-f]+)$/i.test(said) && BigInt(said) === id,
      `The program gave ${quote(said)} as its session's id, which is ${id} (0x${id.toString(16)}). It needs all 64 bits.`,
    );
  }

  #whySilent(hint: string): string {
    const { program, wire } = this;
    if (program.unfinished.trim()) return `The program wrote ${quote(program.unfinished)} with no newline after it.`;
    if (wire.connectionCount === 0) return 'The program hangs: it has not connected. Does it read stdin line by line?';
    if (wire.unfinished.length > 0) return 'The program sent fewer bytes than its frame claims to have.';
    if (wire.requests.length === 0) return 'The program connected and sent nothing. Does it flush the socket?';
    return hint || 'The program hangs, or does not flush stdout after each line.';
  }
}
