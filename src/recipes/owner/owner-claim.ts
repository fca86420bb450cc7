import type { Holder } from '../grant.js';
import type { Removal } from '../nodes/removal.js';

/** A node and marker that this session has, or may have. */
export class Claim {
  readonly identity: string;
  readonly marker: string;
  /** Those not yet released, lost ones included. */
  readonly grants = new Set<Holder>();
  /** Null until a read has shown the node. */
  czxid: bigint | null = null;
  /** Set if its create went unanswered. */
  mayBeLate: (() => boolean) | undefined;
  /** `granted`: its removal must pass nothing that the holder sent. `steppedAside`: a pause follows its removal. */
  outcome: 'ungranted' | 'granted' | 'steppedAside' = 'ungranted';
  /** Once nobody wants it. */
  removal: Removal | undefined;

  constructor(identity: string, marker: string) {
    this.identity = identity;
    this.marker = marker;
  }

  lose(reason: string): void {
    for (const grant of this.grants) grant.lose(reason);
  }
}
