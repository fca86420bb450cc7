export const CONFIG_PATH = '/shop/config';

export interface Config {
  /** The pause between two runs of the job. */
  readonly jobIntervalMs: number;
  /** How long it takes to add an item to an order. */
  readonly packingMs: number;
}

export const DEFAULTS: Config = { jobIntervalMs: 1000, packingMs: 10 };

const MAX_MS = 60_000;

/** The defaults, overridden by the JSON object in `text`. Throws on anything else. */
export function parseConfig(text: string): Config {
  const changes: unknown = JSON.parse(text.trim() || '{}');
  if (typeof changes !== 'object' || changes === null || Array.isArray(changes)) {
    throw new TypeError('the configuration must be a JSON object');
  }
  for (const [name, value] of Object.entries(changes)) {
    if (!Object.hasOwn(DEFAULTS, name)) throw new TypeError(`there is no setting ${JSON.stringify(name)}`);
    if (!Number.isInteger(value) || value < 1 || value > MAX_MS) {
      throw new RangeError(`${name} must be a whole number from 1 to ${MAX_MS}`);
    }
  }
  return { ...DEFAULTS, ...changes };
}
