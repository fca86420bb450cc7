// What the page is given, as JSON. All understanding of the protocol has gone into it, and the page's script only draws.

export interface PageData {
  readonly title: string;
  /** What the limits left out, if anything. */
  readonly leftOut?: string;
  readonly scenes: readonly PageScene[];
  /** In the order in which they were seen. A step's id is its index. */
  readonly steps: readonly Step[];
  /** Explanations, which steps and fields name by index. */
  readonly texts: readonly string[];
}

export interface PageScene {
  readonly title: string;
  readonly story?: string;
  readonly lanes: readonly Lane[];
  readonly stepIds: readonly number[];
  /** The heartbeats are its point, so they start unfolded. */
  readonly showsHeartbeats?: boolean;
}

export interface Lane {
  readonly name: string;
  readonly detail: string;
}

/** A frame from one lane to another, or a note on one. */
export interface Step {
  readonly atMs: number;
  readonly kind: 'request' | 'reply' | 'event' | 'peer' | 'note';
  readonly from: string;
  readonly to: string;
  readonly name: string;
  /** The few values that tell it from its neighbours. */
  readonly gist: string;
  readonly about: number;
  readonly fields: readonly PageField[];
  readonly links: Link[];
  readonly changes?: readonly QueueChange[];
  readonly isHeartbeat?: boolean;
  readonly isFailure?: boolean;
  /** It was sent, and the network lost it. */
  readonly isLost?: boolean;
}

/** `hex` has `**` for each byte that is hidden, and ends with `……` if there were more. */
export type PageField = readonly [name: string, value: string, hex: string, about: number];

export type Link = readonly [label: string, stepId: number];

/** A node joins a queue or is learned more of. Without `place` it leaves. */
export interface QueueChange {
  readonly queue: string;
  readonly node: string;
  readonly place?: Place;
}

export interface Place {
  readonly sequence: number;
  /** What its name makes it. Readers share the front of a queue, and so do a semaphore's leases. */
  readonly role: 'exclusive' | 'reader' | 'lease';
  /** The lane that made it, if that was traced. */
  readonly owner?: string;
}
