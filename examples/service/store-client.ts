const TIMEOUT_MS = 10_000;

export class StaleTokenError extends Error {}

/** Talks to store.ts. Every call carries the fencing token of the grant that it is made under. */
export class StoreClient {
  readonly #url: string;

  constructor(url: string) {
    this.#url = url;
  }

  read<Value>(key: string, token: bigint): Promise<Value | null> {
    return this.#call(key, token, { method: 'GET' }) as Promise<Value | null>;
  }

  async write(key: string, token: bigint, value: unknown): Promise<void> {
    await this.#call(key, token, { method: 'PUT', body: JSON.stringify(value) });
  }

  async #call(key: string, token: bigint, request: RequestInit): Promise<unknown> {
    const url = new URL(`${key}?token=${token}`, this.#url);
    // A connection for each call: after a pause, one that was kept alive may have been closed without our hearing.
    const headers = { connection: 'close' };
    const response = await fetch(url, { ...request, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    const body = await response.json();
    if (response.ok) return body;
    const { error } = body as { error: string };
    throw response.status === 409 ? new StaleTokenError(error) : new Error(error);
  }
}
