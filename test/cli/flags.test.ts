import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { command as breakLock } from '../../src/cli/break/command.js';
import { parseDuration, parseTime, UsageError } from '../../src/cli/command.js';
import { command as lock } from '../../src/cli/lock.js';
import { command as get } from '../../src/cli/nodes/get.js';
import { command as ls } from '../../src/cli/nodes/ls.js';
import { command as mkdir } from '../../src/cli/nodes/mkdir.js';
import { command as rm } from '../../src/cli/nodes/rm.js';
import { command as set } from '../../src/cli/nodes/set.js';
import { command as watch } from '../../src/cli/nodes/watch.js';
import { command as queue } from '../../src/cli/queue/command.js';
import { command as trace } from '../../src/cli/trace/command.js';
import { digestId } from '../../src/index.js';
import { proxyFor, useServer } from '../support/fixture.js';
import { fileWith, start } from './cli.js';

const certificates = await makeCertificates();
const rig = useServer({ tls: certificates, saslUsers: { bob: 'sasl secret' } });

test('--version and --help answer on stdout, and a wrong command is one line on stderr', async () => {
  const runs = [['--version'], ['lock', '/a', '--help'], ['lok\n']].map((args) => start(args).ended);
  expect(await Promise.all(runs)).toEqual([
    { code: 0, stdout: `${JSON.parse(readFileSync('package.json', 'utf8')).version}\n`, stderr: '' },
    { code: 0, stdout: `${lock.help}\n`, stderr: '' },
    { code: 64, stdout: '', stderr: expect.stringMatching(/^zk-baton: unknown command "lok\\u000a".*\n$/) },
  ]);
});

test('each help has an example and exit codes, and the manual has each of its flags', () => {
  const manual = ['cli', 'trace'].map((page) => readFileSync(`docs/${page}.md`, 'utf8')).join('');
  for (const { help } of [lock, queue, breakLock, trace, ls, get, set, mkdir, rm, watch]) {
    expect(help).toMatch(/Exit status:.*Example:\n {2}zk-baton /s);
    for (const [flag] of help.matchAll(/--[a-z-]+/g)) expect(manual).toContain(`\`${flag}`);
  }
});

test.each([
  [lock, '/a true', 'give the command after "--"'],
  [lock, '-- true', 'give the PATH'],
  [lock, '/a --timeout 30 -- true', '--timeout needs a unit: 30s or 30ms'],
  [lock, '/a -w 1s -n -- true', '--timeout or --no-wait, not both'],
  [lock, '/a --shared --key k -- true', '--shared or --key, not both'],
  [lock, '/a --key a/b -- true', 'cannot be empty or contain "/"'],
  [lock, '/a --shared --skip-within 1h -- true', '--shared or --skip-within, not both'],
  [lock, '/a --skip-within 60 -- true', '--skip-within needs a unit'],
  [lock, '/ --skip-within 1h -- true', 'PATH cannot be "/"'],
  [lock, '/a --max-time 0 -- true', '--max-time must be above 0'],
  [get, '', 'give the PATH'],
  [set, '/a two words', 'unexpected argument "words"'],
  [set, '/a x --version one', '--version takes a whole number'],
  [breakLock, '/a', "give the holder's token"],
  [breakLock, '/a --token 1e3', '--token takes a whole number'],
  [breakLock, '/a --token 1 --permits 0', '--permits takes a whole number'],
  [queue, '/a /b', 'unexpected argument "/b"'],
  [queue, '/a --jsn', /^Unknown option '--jsn'$/],
  [queue, '/a --server bob:secret@127.0.0.1', /^the server address cannot hold credentials: use ZK_DIGEST or ZK_SASL$/],
  [queue, '/a --digest-file bob:secret', /--digest-file: ENOENT: no such file or directory$/],
  [queue, '/a --sasl-file package.json', '--sasl-file must hold one line'],
  [queue, '/a --tls-cert package.json', 'cannot use --tls-cert'],
  [queue, '/a --tls-cert /dev/null', '--tls-cert is an empty file'],
  [trace, '--listen 70000', '--listen takes PORT'],
])('wrong usage is refused with its cause (%#)', async (command, line, cause) => {
  const error = await command
    .run(['--server', rig.server.address, ...line.split(' ').filter(Boolean)])
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UsageError);
  expect(error.message).toMatch(cause);
});

test('a time may be written in any of the usual ways', () => {
  const times = ['0', '250ms', '1.5s', ' 2 S ', '.5m', '5min', '1h'].map((text) => parseDuration('--t', text));
  expect(times).toEqual([0, 250, 1500, 2000, 30_000, 300_000, 3_600_000]);
  expect(parseTime('--t', '28d')).toBe(28 * 86_400_000);
  for (const text of ['', '-1s', 'soon', '600h']) expect(() => parseDuration('--t', text)).toThrow(UsageError);
});

test('a server that cannot be reached gives 69', async () => {
  const proxy = await proxyFor(rig.server.port);
  proxy.refuse();
  const { code, stderr } = await start(['queue', '/a', '--connect-timeout', '200ms'], { ZK_CONNECT: proxy.address })
    .ended;
  expect([code, stderr]).toEqual([69, expect.stringMatching(`^zk-baton: .*${proxy.address}.*\n$`)]);
});

test('every subcommand names a missing chroot and fails, and one that may not be read is no obstacle', async () => {
  const zk = await rig.connect();
  await zk.create('/closed/a', null, { parents: true });
  await zk.setACL('/closed', [{ perms: 31, scheme: 'digest', id: digestId('bob', 'secret') }]);
  const lines = ['lock /a -- echo ran', 'queue /a', 'queue / -r --json', 'break /a --token 1', 'trace --listen 0'];
  const run = (line, chroot) => start(line.split(' '), { ZK_CONNECT: rig.server.address + chroot }).ended;
  const named = { stdout: '', stderr: expect.stringContaining('the chroot /tpyo does not exist') };
  expect(await Promise.all(lines.map((line) => run(line, '/tpyo')))).toEqual(lines.map(() => ({ code: 70, ...named })));
  expect(await run('bench', '/tpyo')).toEqual({ code: 64, ...named });
  expect(await zk.exists('/tpyo')).toBeNull();
  expect(await run('lock /a -- echo ran', '/closed')).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
});

test('digest, SASL and TLS identities come from the environment or from files', async () => {
  const ids = { digest: digestId('bob', 'p:w '), sasl: 'bob', x509: 'CN=client' };
  const acl = Object.entries(ids).map(([scheme, id]) => ({ perms: 31, scheme, id }));
  await (await rig.connect()).create('/private', null, { acl });
  const tls = [
    '--tls-ca',
    fileWith(certificates.ca),
    '--tls-cert',
    fileWith(certificates.client.cert + certificates.client.key),
  ];
  const tracer = start(['trace', '--listen', '0', '--server', rig.server.secureAddress, ...tls]);
  const codeOf = async (flags, env?) =>
    (await start(['queue', '/private', ...flags], { ZK_CONNECT: rig.server.address, ...env }).ended).code;
  const codes = await Promise.all([
    codeOf([]),
    codeOf([], { ZK_SASL: 'bob:wrong' }),
    codeOf([], { ZK_DIGEST: 'bob:p:w ' }),
    codeOf(['--sasl-file', fileWith('\uFEFFbob:sasl secret\r\n')], { ZK_SASL: 'bob:wrong' }),
    codeOf(['--server', rig.server.secureAddress, ...tls]),
    tracer.sees(/listening on (\S+),/).then(([, address]) => codeOf(['--server', address])),
  ]);
  expect(codes).toEqual([77, 77, 0, 0, 0, 0]);
  await tracer.sees(/> getData .*"\/private"/);
});
