import { createHash } from 'node:crypto';
import { checkOptions, checkString } from './arguments.js';

export interface DigestOptions {
  /** The servers' `DigestAuthenticationProvider.digestAlg`, such as `'SHA-256'`. Default `'SHA1'`, as theirs is. */
  digestAlg?: string;
}

/** The ACL id, in the scheme `digest`, of a client that connects with the credentials `username:password`. */
export function digestId(username: string, password: string, options?: DigestOptions): string {
  checkOptions(options, ['digestAlg']);
  if (checkString('username', username).includes(':')) throw new TypeError('a digest user name cannot contain ":"');
  const credentials = `${username}:${checkString('password', password)}`;
  const digestAlg = checkString('digestAlg', options?.digestAlg ?? 'SHA1').trim();
  try {
    return `${username}:${createHash(digestAlg).update(credentials).digest('base64')}`;
  } catch (cause) {
    throw new TypeError('digestAlg must name a hash, such as SHA1, SHA-256 or SHA3-256', { cause });
  }
}
