import { addWatch } from '../../protocol/operations.js';
import { type CallOptions, checkFlag, checkInteger, checkOptions } from '../api/arguments.js';
import { ignore, onAbort, retry } from '../callbacks.js';
import { CLOSED, type Failure, isTransient, NO_PERSISTENT_WATCHES, rejectionWith, toError } from '../errors.js';
import { Fifo } from '../fifo.js';
import type { LinkObserver } from '../link.js';
import { Call } from '../session/call.js';
import type { Session } from '../session/session.js';
import { renewChildWatch } from './child-watch.js';
import type { Notice, Watch } from './table.js';

export interface WatchStreamOptions extends CallOptions {
  /** Report every node below the path as well. There are then no `childrenChanged` events. */
  recursive?: boolean;
  /** How many events wait for a slow consumer before they are replaced by one `missed`. Default 1,024. */
  maxBuffered?: number;
}

export interface WatchStreamEvent {
  /** After `missed`, read again whatever you depend on: the watch is in place, but changes may have gone unreported. */
  type: 'created' | 'deleted' | 'dataChanged' | 'childrenChanged' | 'missed';
  path: string;
}

export interface WatchStream extends AsyncIterableIterator<WatchStreamEvent> {
  /** Resolves once the server has the watch. Later calls on the same client need not wait for it. */
  readonly ready: Promise<void>;
}

type Next = IteratorResult<WatchStreamEvent, undefined>;
const END: Next = { done: true, value: undefined };

/** Makes a rejection for each promise that needs one, so that each error's stack can name who awaited it. */
type Rejecter = () => Promise<never>;

/** A persistent watch as an async iterator. */
export class PersistentWatch implements WatchStream {
  readonly ready: Promise<void>;
  readonly #session: Session;
  readonly #path: string;
  readonly #maxBuffered: number;
  readonly #watch: Watch;
  readonly #observer: LinkObserver;
  readonly #events = new Fifo<WatchStreamEvent>();
  readonly #readers = new Fifo<(next: Next | Promise<Next>) => void>();
  /** Set until `ready` is settled. */
  #settleReady: ((outcome?: Promise<void>) => void) | undefined;
  #stopListening: () => void = ignore;
  /** Thrown to the next reader. */
  #error: Rejecter | undefined;
  /** Renewals of the child watch that are under way. */
  #renewals = 0;

  constructor(session: Session, path: string, options: WatchStreamOptions = {}) {
    checkOptions(options, ['recursive', 'maxBuffered', 'signal']);
    const { signal, maxBuffered = 1024 } = options;
    this.#session = session;
    this.#path = path;
    this.#maxBuffered = checkInteger('maxBuffered', maxBuffered, 1, 2 ** 31 - 1);
    this.#watch = {
      kind: checkFlag('recursive', options.recursive) ? 'recursive' : 'persistent',
      path: session.chroot.resolve(path),
      isBound: false,
      isCancelled: false,
      notify: (notice, serverPath) => this.#notify(notice, serverPath),
    };
    this.#observer = {
      connected: ignore,
      disconnected: ignore,
      expired: ignore,
      closed: (failure) => (failure === CLOSED ? this.#end() : this.#fail(failure)),
    };
    this.ready = new Promise((resolve) => {
      this.#settleReady = resolve;
    });

    if (signal?.aborted) this.#end(() => Promise.reject(signal.reason));
    else if (session.closedBy) this.#fail(session.closedBy);
    else {
      if (signal) this.#stopListening = onAbort(signal, () => this.#end(() => Promise.reject(signal.reason)));
      session.observe(this.#observer);
      this.#add(false);
    }
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  next(): Promise<Next> {
    const value = this.#events.shift();
    if (value) return Promise.resolve({ done: false, value });
    if (!this.#watch.isCancelled) return new Promise((resolve) => this.#readers.push(resolve));
    const error = this.#error;
    this.#error = undefined;
    return error ? error() : Promise.resolve(END);
  }

  async return(): Promise<Next> {
    this.#end();
    return END;
  }

  #add(isRetry: boolean): void {
    const { dispatcher } = this.#session;
    const { connection } = dispatcher;
    const added = (failure: Failure | null): void => {
      if (!failure) this.#renewChildWatch();
      if (this.#watch.isCancelled) return;
      if (!failure) {
        this.#settleReady?.();
        this.#settleReady = undefined;
        // The caller may have read meanwhile, counting on this watch to be in place.
        const hasReconnected = connection !== null && connection !== dispatcher.connection;
        if (isRetry || hasReconnected) this.#notify('missed', this.#watch.path);
      } else if (isTransient(failure))
        retry(this.#session.host, failure, () => !this.#watch.isCancelled && this.#add(true));
      else if (failure !== CLOSED) this.#fail(failure);
    };
    dispatcher.submit(Call.acrossReconnects(addWatch, { path: this.#watch.path, mode: 0 }, added, this.#watch));
  }

  #renewChildWatch(): void {
    this.#renewals++;
    renewChildWatch(this.#session, this.#watch.path, (failure) => {
      this.#renewals--;
      // A listing over the receive limit leaves no watch, so changes would go unreported.
      if (failure?.code === 'PROTOCOL_ERROR' && this.#watch.kind === 'persistent') this.#fail(failure);
    });
  }

  #notify(notice: Notice, serverPath: string): void {
    if (notice === 'refused') {
      this.#fail(NO_PERSISTENT_WATCHES);
      return;
    }
    // A renewal that is still unanswered reaches the server after this event, and so covers it.
    const mayLackChildWatch = this.#watch.kind === 'persistent' && notice !== 'dataChanged' && notice !== 'deleted';
    if (mayLackChildWatch && this.#renewals === 0) this.#renewChildWatch();
    const isOverflow = this.#events.length >= this.#maxBuffered;
    if (isOverflow) this.#events.drain();
    const value: WatchStreamEvent = isOverflow
      ? { type: 'missed', path: this.#path }
      : { type: notice as WatchStreamEvent['type'], path: this.#session.chroot.strip(serverPath) };
    const reader = this.#readers.shift();
    if (reader) reader({ done: false, value });
    else this.#events.push(value);
  }

  #fail(failure: Failure): void {
    this.#end(() => this.#rejection(failure));
  }

  #rejection(failure: Failure): Promise<never> {
    return rejectionWith(toError(failure, 'watch', this.#path));
  }

  #end(error?: Rejecter): void {
    if (this.#watch.isCancelled) return;
    this.#error = error;
    this.#stopListening();
    this.#session.unobserve(this.#observer);
    this.#session.unwatch(this.#watch);
    this.#events.drain();
    if (this.#settleReady) {
      const rejection = error?.() ?? this.#rejection({ ...CLOSED, reason: 'it ended before it was set' });
      // The iterator throws too, so `ready` may be left unread. A handler added sooner would hide the awaiter's stack.
      this.#settleReady(rejection.finally(() => void this.ready.catch(ignore)));
    }
    for (const reader of this.#readers.drain()) reader(this.next());
  }
}
