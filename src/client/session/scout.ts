import type { Settings } from '../options.js';
import { Dialer } from './dialer.js';
import type { Established } from './greeting.js';
import type { ServerList } from './rota.js';

const FIRST_PAUSE_MS = 200;
const MAX_PAUSE_MS = 5000;

/**
 * Looks for a server with a quorum, while the client reads from one without. It asks for a new session that can write,
 * on which a server without a quorum hangs up. So it needs no four-letter word, and uses the client's own TLS and login.
 */
export function scout(
  settings: Settings,
  servers: ServerList,
  found: (greeting: Established) => void,
): { cancel(): void } {
  const dialer = new Dialer({ ...settings, readOnly: false }, servers);
  const dial = (rounds: number, startsRound: boolean): void =>
    dialer.dial({
      maxDelayMs: startsRound ? Math.min(FIRST_PAUSE_MS * 2 ** rounds, MAX_PAUSE_MS) : 0,
      rounds,
      roundMs: Math.min(settings.sessionTimeoutMs, settings.connectTimeoutMs) / 2,
      resume: null,
      leftMs: () => Infinity,
      done(greeting): void {
        const { isRoundOver } = dialer.rota;
        if (greeting.kind === 'established') found(greeting);
        else dial(isRoundOver ? rounds + 1 : rounds, isRoundOver);
      },
    });
  dial(0, true);
  return dialer;
}
