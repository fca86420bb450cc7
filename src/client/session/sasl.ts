import { createHash, randomBytes } from 'node:crypto';

/** The client's half of one SASL login. A new one is made for each connection. */
export interface SaslMechanism {
  /**
   * Answers the server's token. It is first called with no bytes. Its result is sent even if it is empty, unless the
   * login is complete by then. A throw fails this attempt to connect.
   */
  step(challenge: Buffer): Uint8Array | null | Promise<Uint8Array | null>;
  /** Read after each step: true once the mechanism expects no further token. */
  readonly isComplete: boolean;
}

/** DIGEST-MD5 (RFC 2831), as ZooKeeper uses it: each side proves that it knows the password. */
export class DigestMd5 implements SaslMechanism {
  isComplete = false;
  readonly #user: { username: string; password: string };
  #hasAsked = false;
  #expectedProof: string | undefined;

  constructor(user: { username: string; password: string }) {
    this.#user = user;
  }

  /** Throws only if the server's proof is wrong. */
  step(challenge: Buffer): Buffer | null {
    if (!this.#hasAsked) {
      this.#hasAsked = true;
      return null;
    }
    if (this.#expectedProof === undefined) {
      const { response, expectedProof } = answerChallenge(challenge.toString(), this.#user);
      this.#expectedProof = expectedProof;
      return response;
    }
    if (challenge.toString() !== this.#expectedProof) throw new Error("the server's proof is wrong");
    this.isComplete = true;
    return null;
  }
}

/** The server accepts only this literal, not its host name. */
const DIGEST_URI = 'zookeeper/zk-sasl-md5';

export interface DigestAnswer {
  readonly response: Buffer;
  /** What a server that knows the password will send back. */
  readonly expectedProof: string;
}

export function answerChallenge(
  challenge: string,
  { username, password }: { username: string; password: string },
  cnonce: string = randomBytes(24).toString('base64'),
): DigestAnswer {
  const realm = /\brealm="([^"]*)"/.exec(challenge)?.[1] ?? '';
  const nonce = /\bnonce="([^"]*)"/.exec(challenge)?.[1] ?? '';
  const secret = md5(narrowest(username), ':', narrowest(realm), ':', narrowest(password));
  const key = md5(secret, `:${nonce}:${cnonce}`).toString('hex');
  const digest = (method: string): string =>
    md5(`${key}:${nonce}:00000001:${cnonce}:auth:`, md5(`${method}:${DIGEST_URI}`).toString('hex')).toString('hex');
  const fields = [
    'charset=utf-8',
    `username="${username.replace(/["\\]/g, '\\$&')}"`,
    `realm="${realm}"`,
    `nonce="${nonce}"`,
    'nc=00000001',
    `cnonce="${cnonce}"`,
    `digest-uri="${DIGEST_URI}"`,
    `response=${digest('AUTHENTICATE')}`,
    'qop=auth',
  ];
  return { response: Buffer.from(fields.join(',')), expectedProof: `rspauth=${digest('')}` };
}

/** The RFC hashes text as Latin-1 whenever it fits. */
function narrowest(text: string): Buffer {
  return Buffer.from(text, /[\u0100-\uffff]/.test(text) ? 'utf8' : 'latin1');
}

function md5(...parts: (string | Buffer)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash('md5')).digest();
}
