import { connect, digestId, Permission } from '../../src/index.js';
import { failureOf } from '../support/fixture.js';

/** How long a test lets `connect` go on trying a server that will never admit it. */
export const HOPELESS_MS = 3000;

export const digestAuth = (...credentials) => ({
  auth: credentials.map((each) => ({ scheme: 'digest', credentials: each })),
});

export const digestAcl = (user, password, perms = Permission.ALL) => ({
  perms,
  scheme: 'digest',
  id: digestId(user, password),
});

/** With no connect timeout by default: a client that kept retrying would end with the signal's error instead. */
export function refusal(address, options) {
  const patient = { connectTimeoutMs: Infinity, signal: AbortSignal.timeout(20_000) };
  return failureOf(connect(address, { ...patient, ...options }).then((zk) => zk.close()));
}

export async function identities(zk, scheme) {
  return (await zk.whoAmI()).filter((identity) => identity.scheme === scheme).map(({ id }) => id);
}
