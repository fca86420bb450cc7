import { rmSync, writeFileSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { startRelay } from '../../rig/relay.js';
import { digestId } from '../../src/index.js';
import { freshPath, useServer } from '../support/fixture.js';
import { commandLine, fileWith, launch } from './cli.js';

const [trusted, untrusted] = await Promise.all([makeCertificates(), makeCertificates()]);
const rig = useServer({ tls: trusted, saslUsers: { old: 'one', new: 'two' } });
const pemOf = ({ client }) => client.cert + client.key;
const SUCCESS = { code: 0, stdout: 'ready\n', stderr: '' };

/** A job that runs until `finishAs`. Its success is recorded only if the command is then known by that identity. */
async function startJob(port, flags) {
  const [zk, relay, path] = [await rig.connect(), await startRelay(port), freshPath()];
  onTestFinished(() => relay.stop());
  const line = commandLine(['lock', path, '--server', relay.address, '--skip-within', '1h']);
  const run = launch(['bash', '-c', `exec ${line} ${flags} -- sh -c 'echo ready; read line'`]);
  async function finishAs(scheme, id) {
    await zk.setACL(`${path}.last-run`, [{ perms: 31, scheme, id }]);
    relay.cut();
    run.child.stdin.end('\n');
    return run.ended;
  }
  return { relay, run, finishAs };
}

async function startWithCertificate() {
  const file = fileWith(pemOf(trusted));
  const job = await startJob(rig.server.securePort, `--tls-ca ${fileWith(trusted.ca)} --tls-cert ${file}`);
  await job.run.sees(/ready/);
  return { file, job };
}

test('a certificate that the server refuses is reported, and its renewal is used at the next attempt', async () => {
  const { file, job } = await startWithCertificate();
  writeFileSync(file, pemOf(untrusted));
  job.relay.cut();
  await job.run.sees(/still trying to reconnect: /);
  writeFileSync(file, pemOf(trusted));
  const { code, stderr } = await job.finishAs('x509', 'CN=client');
  expect([code, stderr]).toEqual([0, expect.not.stringContaining('on record')]);
});

test('a certificate stays in use while its file is missing', async () => {
  const { file, job } = await startWithCertificate();
  rmSync(file);
  expect(await job.finishAs('x509', 'CN=client')).toEqual({
    ...SUCCESS,
    stderr: expect.stringMatching(/--tls-cert: ENOENT.*; trying what was read before\n$/),
  });
});

test.each([
  ['digest', digestId('new', 'two')],
  ['sasl', 'new'],
])('a renewed %s secret is used after a cut', async (scheme, id) => {
  const file = fileWith('old:one\n');
  const job = await startJob(rig.server.port, `--${scheme}-file ${file}`);
  await job.run.sees(/ready/);
  writeFileSync(file, 'new:two\n');
  expect(await job.finishAs(scheme, id)).toEqual(SUCCESS);
});

test('a secret that came through a pipe outlasts a cut', async () => {
  const job = await startJob(rig.server.port, '--sasl-file <(echo old:one)');
  await job.run.sees(/ready/);
  expect(await job.finishAs('sasl', 'old')).toEqual(SUCCESS);
});
