import { createHistogram, type RecordableHistogram } from 'node:perf_hooks';
import type { DecodedFrame } from './decoder.js';
import { failureOf, isHeartbeat } from './reading.js';
import type { Observer } from './tracer.js';

interface Tally {
  readonly microseconds: RecordableHistogram;
  readonly failures: Map<string, number>;
}

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** What the trace closes with. Its memory does not grow with the traffic. */
export class Summary implements Observer {
  readonly #replies = new Map<string, Tally>();
  #connections = 0;
  #frames = 0;
  #heartbeats = 0;
  #events = 0;

  opened(): void {
    this.#connections++;
  }

  closed(): void {}

  frame(_connection: number, frame: DecodedFrame): void {
    this.#frames++;
    if (isHeartbeat(frame)) this.#heartbeats++;
    else if (frame.name === 'event') this.#events++;
    else if (frame.latencyMs !== undefined) {
      const tally = this.#replies.get(frame.name) ?? { microseconds: createHistogram(), failures: new Map() };
      this.#replies.set(frame.name, tally);
      tally.microseconds.record(Math.max(1, Math.round(frame.latencyMs * 1000)));
      const code = failureOf(frame);
      if (code) tally.failures.set(code, (tally.failures.get(code) ?? 0) + 1);
    }
  }

  lines(): string[] {
    const total = `${counted(this.#frames, 'frame')} on ${counted(this.#connections, 'connection')}`;
    const ms = (microseconds: number): string => `${(microseconds / 1000).toFixed(2)}ms`;
    const busiestFirst = [...this.#replies].sort(([, a], [, b]) => b.microseconds.count - a.microseconds.count);
    return [
      `${total}, with ${counted(this.#heartbeats, 'heartbeat')} and ${counted(this.#events, 'event')} among them`,
      ...busiestFirst.map(([name, { microseconds: times, failures }]) =>
        [
          `  ${name.padEnd(15)} ${String(times.count).padStart(6)} answered`,
          `median ${ms(times.percentile(50))}`,
          `slowest ${ms(times.max)}`,
          ...[...failures].map(([code, count]) => `${count} ${code}`),
        ].join(', '),
      ),
    ];
  }
}
