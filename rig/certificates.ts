import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { makeScratch } from '../src/testing/scratch.js';

export interface KeyPair {
  readonly key: string;
  readonly cert: string;
}

/** PEM text, named as `node:tls` names it: `{ ca, ...client }` is a client's TLS options. */
export interface Certificates {
  readonly ca: string;
  readonly server: KeyPair;
  /** Its subject is `CN=client`. */
  readonly client: KeyPair;
}

/** Makes a new authority, valid for two days, and a server and a client certificate signed by it. */
export async function makeCertificates(serverNames = 'DNS:localhost,IP:127.0.0.1'): Promise<Certificates> {
  const scratch = makeScratch();
  const read = (file: string): Promise<string> => readFile(join(scratch.path, file), 'utf8');
  const issue = async (name: string, ...extra: string[]): Promise<KeyPair> => {
    const request = 'req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1'.split(' ');
    const output = ['-subj', `/CN=${name}`, '-keyout', `${name}.key`, '-out', `${name}.crt`];
    await promisify(execFile)('openssl', [...request, ...output, ...extra], { cwd: scratch.path });
    return { key: await read(`${name}.key`), cert: await read(`${name}.crt`) };
  };
  const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', '-addext'];
  try {
    return {
      ca: (await issue('ca')).cert,
      server: await issue('server', ...signed, `subjectAltName=${serverNames}`),
      // The server checks a client's certificate against the address it connects from.
      client: await issue('client', ...signed, 'subjectAltName=DNS:localhost,IP:127.0.0.1'),
    };
  } finally {
    await scratch.remove();
  }
}
