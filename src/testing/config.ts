import { checkArray, checkString } from '../client/api/arguments.js';
import { quote } from '../client/paths.js';
import { LOOPBACK } from './ports.js';

/** As Java reads a properties file: the value follows `=`, `:` or a space. */
const SETTING = /^\s*([^\s=:]+)\s*[=:]?(.*)$/;
/** The addresses at which a server can be reached through `LOOPBACK`. */
const REACHABLE = [LOOPBACK, 'localhost', '0.0.0.0', '::'];

/**
 * Takes `clientPort` out of a user's zoo.cfg, or gives 0 for any port. Clients reach the server through the gateway,
 * so that is what must listen there.
 */
export function splitConfig(config: readonly string[]): { clientPort: number; lines: string[] } {
  const given = checkArray('config', config).flatMap((text) => checkString('a line of config', text).split(/\r?\n/));
  const lines: string[] = [];
  let clientPort = 0;
  for (const line of given) {
    const [, name, value = ''] = SETTING.exec(line) ?? [];
    if (name === 'clientPortAddress' && !REACHABLE.includes(value.trim())) {
      throw new RangeError(`the test server listens on ${LOOPBACK}, so leave clientPortAddress out of config`);
    }
    if (name === 'clientPort') clientPort = toPort(value.trim());
    else lines.push(line);
  }
  return { clientPort, lines };
}

function toPort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new RangeError(`clientPort in config must be a whole number from 0 to 65535, not ${quote(text)}`);
}
