export interface Timing {
  durationMs: number;
  /** Runs first, and does not count. Default: a tenth of the duration. */
  leadInMs?: number;
  signal?: AbortSignal;
}

/** The timed part of a workload. It opens with the first event after the lead-in. */
export class Window {
  readonly #durationMs: number;
  readonly #opensAt: number;
  #openedAt = Infinity;

  constructor({ durationMs, leadInMs = durationMs / 10 }: Timing) {
    this.#durationMs = durationMs;
    this.#opensAt = performance.now() + leadInMs;
    if (leadInMs === 0) this.#openedAt = this.#opensAt;
  }

  isOpen(now: number): boolean {
    if (now >= this.#opensAt && this.#openedAt === Infinity) this.#openedAt = now;
    return now > this.#openedAt;
  }

  elapsedMs(now: number): number {
    return now - this.#openedAt;
  }

  isOver(now: number): boolean {
    return this.elapsedMs(now) >= this.#durationMs;
  }
}

export interface MeterTiming extends Timing {
  /** Called for each event that counts. */
  onCount?: (elapsedMs: number) => void;
}

/** Counts events a second. It runs from one event to another, so events that come in bursts count in whole bursts. */
export class Meter {
  /** Undefined until the time is up. */
  perSecond: number | undefined;
  readonly #window: Window;
  readonly #onCount: MeterTiming['onCount'];
  #count = 0;

  constructor(timing: MeterTiming) {
    this.#window = new Window(timing);
    this.#onCount = timing.onCount;
  }

  count(): void {
    const now = performance.now();
    if (this.perSecond !== undefined || !this.#window.isOpen(now)) return;
    this.#count++;
    this.#onCount?.(this.#window.elapsedMs(now));
    if (this.#window.isOver(now)) this.perSecond = (1000 * this.#count) / this.#window.elapsedMs(now);
  }
}

export function formatNumber(value: number): string {
  return value.toLocaleString('en-US', { maximumSignificantDigits: 3 });
}

export function formatMs(ms: number): string {
  if (ms < 1) return `${formatNumber(1000 * ms)} µs`;
  return ms < 1000 ? `${formatNumber(ms)} ms` : `${formatNumber(ms / 1000)} s`;
}

/** It does not keep the process alive once the sessions are closed. */
export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms).unref());
}
