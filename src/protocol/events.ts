import type { Codec } from './records.js';

/** The body of a reply with xid -1. It says that something changed, never to what. */
export interface WatcherEvent {
  type: number;
  /** Always 3 on the wire; other states are made up by clients. */
  state: number;
  path: string | null;
}

export const watcherEvent: Codec<WatcherEvent> = {
  write(w, { type, state, path }) {
    w.int(type);
    w.int(state);
    w.string(path);
  },
  read: (r) => ({ type: r.int('type'), state: r.int('state'), path: r.nullableString('path') }),
};

export type ChangeType = 'created' | 'deleted' | 'dataChanged' | 'childrenChanged';

export const CHANGE_TYPES: Readonly<Record<number, ChangeType>> = {
  1: 'created',
  2: 'deleted',
  3: 'dataChanged',
  4: 'childrenChanged',
};

/** The `type` of checkWatches and removeWatches. DATA covers watches set by exists. */
export const WatcherType = { CHILDREN: 1, DATA: 2, ANY: 3 } as const;

/** The `mode` of addWatch. */
export const WatchMode = { PERSISTENT: 0, RECURSIVE: 1 } as const;
