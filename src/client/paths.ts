import { checkString } from './api/arguments.js';
import { type Failure, ZooKeeperError } from './errors.js';

// The server judges UTF-16 units, so both halves of an emoji fall in a forbidden range.
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters to refuse
const FAULT = /[\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\uffff]|\/\.{0,2}(?:\/|$)/;

/** The server's own answer to a bad path is often just NO_NODE, so the client looks first. */
export function checkPath(path: string, sequential = false): string {
  checkString('path', path);
  // A sequential name is judged with its digits, so "/queue/" is allowed.
  const name = sequential ? `${path}0` : path;
  if (isPath(name)) return path;
  throw new ZooKeeperError('INVALID_PATH', `the path ${quote(path)} ${faultOf(name)}`, { path });
}

/** For a look-up in memory, where the path may hold any name that a server has listed, even one that is now forbidden. */
export function checkPathShape(path: string): string {
  const hasShape = checkString('path', path)[0] === '/' && !path.endsWith('/') && !path.includes('//');
  return hasShape ? path : checkPath(path);
}

export function isPath(text: string): boolean {
  return text === '/' || (text[0] === '/' && !FAULT.test(text));
}

function faultOf(path: string): string {
  if (path[0] !== '/') return 'must start with "/"';
  const fault = FAULT.exec(path) as RegExpExecArray;
  if (fault[0] === '/') return 'must not end with "/"';
  if (fault[0] === '//') return 'has an empty segment ("//")';
  if (fault[0][0] === '/') return 'has a "." or ".." segment';
  const code = (path.codePointAt(fault.index) as number).toString(16).toUpperCase().padStart(4, '0');
  return `has the character U+${code}; ZooKeeper forbids control characters, emoji and private-use characters`;
}

/** Quotes text for a message, with nothing in it that a terminal would act on. */
export function quote(text: string): string {
  return JSON.stringify(text).replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

export function childOf(parent: string, name: string): string {
  return parent === '/' ? `/${name}` : `${parent}/${name}`;
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf('/')) || '/';
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** A session's id as it stands in the names of nodes, which are a stored format. */
export function nameOfSession(sessionId: bigint): string {
  return BigInt.asUintN(64, sessionId).toString(16).padStart(16, '0');
}

/** A prefix on every path. The server knows nothing of it, and nothing creates its node. */
export class Chroot {
  /** Empty for no chroot. */
  readonly prefix: string;

  constructor(prefix: string) {
    this.prefix = prefix;
  }

  /** Checks a user's path and returns the server's. */
  resolve(path: string, sequential = false): string {
    return this.prefixed(checkPath(path, sequential), sequential);
  }

  /** The same without the check, for a path that is made of names which the server has listed. */
  prefixed(path: string, sequential = false): string {
    if (this.prefix === '') return path;
    // A sequential "/" keeps its slash: "/app" with digits appended would lie outside the chroot.
    return path === '/' && !sequential ? this.prefix : this.prefix + path;
  }

  /** Cuts only at a segment boundary: "/zoo" is no prefix of "/zookeeper". */
  strip(serverPath: string): string {
    if (this.prefix === '') return serverPath;
    if (serverPath === this.prefix) return '/';
    return this.contains(serverPath) ? serverPath.slice(this.prefix.length) : serverPath;
  }

  contains(serverPath: string): boolean {
    return serverPath.startsWith(`${this.prefix}/`);
  }

  get missing(): Failure {
    return {
      code: 'NO_NODE',
      reason: `the chroot ${this.prefix} does not exist; create it with zk.ensure('/'), or with "zk-baton mkdir /" and the same address`,
    };
  }
}
