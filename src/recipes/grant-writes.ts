import type { Failure } from '../client/errors.js';
import { FencedWrites } from './fenced-writes.js';
import { LOSS } from './grant.js';
import type { Holding } from './holding.js';

/**
 * One grant's commits, fenced by all the nodes of its holding. Each grant has its own, since a nested or lingering turn
 * ends while the nodes stay.
 */
export class GrantWrites extends FencedWrites {
  readonly #holding: Holding;

  constructor(holding: Holding) {
    const { terms, sessionId, paths, token } = holding;
    const { nameCanReturn = false, markerIn } = terms.traits;
    super(terms.link, { sessionId, paths, token, nameCanReturn, marker: markerIn?.(sessionId) });
    this.#holding = holding;
  }

  /**
   * A refused commit may be the first news of a loss, and whoever gets that error must find the grant lost too. After
   * the release it says nothing of the nodes, which other grants may still use.
   */
  override explain(failure: Failure): Failure {
    const explained = super.explain(failure);
    if (explained.code === 'LOCK_LOST' && !this.refusal) this.#holding.lose(lossBehind(failure));
    return explained;
  }
}

function lossBehind({ code }: Failure): string {
  return code === 'LOCK_LOST' ? LOSS.deleted : code === 'SESSION_EXPIRED' ? LOSS.expired : LOSS.lapsed;
}
