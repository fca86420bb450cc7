import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import type { DecodedFrame } from '../decoder.js';
import { counted } from '../summary.js';
import type { Observer } from '../tracer.js';
import { ClientLink } from './client-link.js';
import type { Lane } from './data.js';
import { renderPage, Timeline } from './timeline.js';

const MAX_STEPS = 20_000;
const MAX_MEGABYTES = 32;

/** Keeps a trace from its start up to the limits, and writes it as a page. A gap would make its queues wrong. */
export class PageFile implements Observer {
  readonly #path: string;
  /** The build makes it from the directory `viewer`. */
  readonly #viewer = readFileSync(new URL('viewer.html', import.meta.url), 'utf8');
  readonly #timeline = new Timeline();
  readonly #lanes = new Map<string, Lane>();
  readonly #links = new Map<number, ClientLink>();
  readonly #title = `zk-baton trace, ${new Date().toISOString().slice(0, 19).replace('T', ' ')} UTC`;
  #framesLeftOut = 0;

  /** Throws now, and not after an hour of tracing, if the file cannot be written. What it holds stays until the end. */
  constructor(path: string) {
    this.#path = path;
    this.#writing(() => closeSync(openSync(path, 'a')));
  }

  get #isFull(): boolean {
    return this.#timeline.steps.length >= MAX_STEPS || this.#timeline.size >= MAX_MEGABYTES * 1e6;
  }

  opened(connection: number, client: string, server: string): void {
    if (this.#isFull) return;
    const name = `#${connection}`;
    this.#lanes.set(server, { name: server, detail: 'server' }).set(name, { name, detail: client });
    this.#links.set(connection, new ClientLink(this.#timeline, name, server));
  }

  frame(connection: number, frame: DecodedFrame): void {
    if (this.#isFull) this.#framesLeftOut++;
    else this.#links.get(connection)?.add(frame);
  }

  closed(connection: number, by: string): void {
    if (!this.#isFull) this.#timeline.note(`#${connection}`, `closed by the ${by}`);
  }

  write(): void {
    const { steps, texts } = this.#timeline;
    const limit = `A page holds the first ${counted(MAX_STEPS, 'row')} of a trace, or ${MAX_MEGABYTES} MB.`;
    const leftOut = this.#framesLeftOut
      ? `${limit} Left out: ${counted(this.#framesLeftOut, 'later frame')}.`
      : undefined;
    const scenes = [{ title: this.#title, lanes: [...this.#lanes.values()], stepIds: [...steps.keys()] }];
    const page = renderPage(this.#viewer, { title: this.#title, leftOut, scenes, steps, texts });
    this.#writing(() => writeFileSync(this.#path, page));
  }

  #writing(act: () => void): void {
    try {
      act();
    } catch (error) {
      throw new Error(`cannot write the page for --html: ${(error as Error).message}`);
    }
  }
}
