// Secrets and certificates. No flag takes a secret: any user of the machine can read a command line.
import { readFileSync, statSync } from 'node:fs';
import { createSecureContext, type ConnectionOptions as TlsOptions } from 'node:tls';
import { UsageError } from './command.js';
import { warn } from './terminal.js';

export const SECRET_VARIABLES = ['ZK_DIGEST', 'ZK_SASL', 'ZK_TLS_PASSPHRASE'];

type FileFlag = 'tls-ca' | 'tls-cert' | 'tls-key' | 'digest-file' | 'sasl-file';
type Values = { readonly tls?: boolean } & { readonly [Flag in FileFlag]?: string };
type ReadFile = () => string | undefined;

interface Login {
  username: string;
  password: string;
}

/** Each call reads the files again, so that a long run outlives a renewal. None of them throws. */
export interface Credentials {
  readonly tls: (() => TlsOptions) | undefined;
  readonly auth: (() => { scheme: string; credentials: string }[]) | undefined;
  readonly sasl: (() => Login) | undefined;
}

/** Throws a UsageError if they cannot be used now. */
export function readCredentials(values: Values): Credentials {
  const digest = loginOf(values, 'digest-file', 'ZK_DIGEST');
  const asAuth = ({ username, password }: Login): { scheme: string; credentials: string }[] => [
    { scheme: 'digest', credentials: `${username}:${password}` },
  ];
  return {
    auth: digest && (() => asAuth(digest())),
    sasl: loginOf(values, 'sasl-file', 'ZK_SASL'),
    tls: tlsOf(values),
  };
}

/** A file may be missing or half written during its renewal. What it held before may still work, and so save a lock. */
function keepingLastGood<Value>(read: () => Value): () => Value {
  let value = read();
  let reported: string | undefined;
  return () => {
    try {
      value = read();
      reported = undefined;
    } catch (error) {
      const { message } = error as Error;
      if (message !== reported) warn(`${message}; trying what was read before`);
      reported = message;
    }
    return value;
  };
}

function loginOf(values: Values, flag: FileFlag, variable: string): (() => Login) | undefined {
  if (values[flag] === undefined && !process.env[variable]) return undefined;
  const readFile = readerOf(values, flag);
  return keepingLastGood(() => {
    const text = readFile() ?? process.env[variable] ?? '';
    // Editors add a byte order mark and line ends. Spaces may be part of a password.
    const [, username, password] = /^\uFEFF?([^:\r\n]+):([^\r\n]*)[\r\n]*$/.exec(text) ?? [];
    if (username !== undefined && password !== undefined) return { username, password };
    throw new UsageError(`${values[flag] === undefined ? variable : `--${flag}`} must hold one line, user:password`);
  });
}

function tlsOf(values: Values): (() => TlsOptions) | undefined {
  const flags = ['tls-ca', 'tls-cert', 'tls-key'] as const;
  if (!values.tls && flags.every((flag) => values[flag] === undefined)) return undefined;
  const readers = flags.map((flag) => readerOf(values, flag));
  return keepingLastGood(() => {
    const [ca, cert, key] = readers.map((readFile) => readFile());
    if (ca !== undefined && !ca.includes('CERTIFICATE-----')) throw new UsageError('--tls-ca holds no PEM certificate');
    if (key !== undefined && cert === undefined) throw new UsageError('--tls-key needs --tls-cert');
    // Node takes an empty text for no certificate or key at all.
    if (cert === '' || key === '') throw new UsageError(`--tls-${cert === '' ? 'cert' : 'key'} is an empty file`);
    // One PEM file often holds both the certificate and its key.
    const tls = { ca, cert, key: key ?? cert, passphrase: process.env.ZK_TLS_PASSPHRASE };
    try {
      createSecureContext(tls);
      return tls;
    } catch (error) {
      throw new UsageError(`cannot use --tls-cert, --tls-key or ZK_TLS_PASSPHRASE: ${(error as Error).message}`);
    }
  });
}

/** A pipe gives its text only once, and opening it again could block. */
function readerOf(values: Values, flag: FileFlag): ReadFile {
  const path = values[flag];
  let piped: string | undefined;
  return () => {
    if (path === undefined) return undefined;
    try {
      if (piped === undefined && !statSync(path).isFile()) piped = readFileSync(path, 'utf8');
      return piped ?? readFileSync(path, 'utf8');
    } catch (error) {
      // Without the path, in case it is the secret itself, typed in the wrong place.
      throw new UsageError(`cannot read the file given to --${flag}: ${(error as Error).message.split(',')[0]}`);
    }
  };
}
