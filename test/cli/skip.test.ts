import { expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, proxyFor, useServer } from '../support/fixture.js';
import { fileWith, start } from './cli.js';

const rig = useServer({ containerSweepMs: 100 });
const begin = (path, flags = [], script = 'echo ran', env = {}) =>
  start(['lock', path, '--skip-within', '1h', ...flags, '--', 'sh', '-c', script], {
    ZK_CONNECT: rig.server.address,
    ...env,
  });
const codeOf = async (path, flags?, script?, env?) => (await begin(path, flags, script, env).ended).code;
const recordAt = async (zk, path) => JSON.parse((await zk.getData(path)).data);

test('of three hosts one runs the job, and its record is outside the directory and outlives the sweep', async () => {
  const [zk, parent] = [await rig.connect(), freshPath()];
  const path = `${parent}/job`;
  const runs = await Promise.all([1, 2, 3].map(() => begin(path, ['-q'], 'echo $ZK_BATON_TOKEN').ended));
  const [ran, ...skipped] = runs.sort((a, b) => a.code - b.code);
  expect(skipped).toEqual([1, 2].map(() => ({ code: 75, stdout: '', stderr: '' })));
  // Only a directory with no child at all is swept, and there no library can find a contender.
  await until('the sweep', async () => (await zk.exists(path)) === null);
  expect(await zk.getChildren(parent)).toEqual(['job.last-run']);
  expect(await recordAt(zk, `${path}.last-run`)).toEqual({
    beganAt: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]{12}Z$/),
    token: ran.stdout.trim(),
  });
  expect(await begin(path).ended).toEqual({
    code: 75,
    stdout: '',
    stderr: expect.stringMatching(/^zk-baton: skipped: .* began \d+s ago\n$/),
  });
});

test('a failed run and a lost run do not count', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  expect(await codeOf(path, [], 'exit 3')).toBe(3);
  const run = begin(path, [], 'trap "exit 0" TERM; echo ready; sleep 60 & wait');
  await run.sees(/ready/);
  await zk.delete((await new Lock(zk, path).contenders())[0].path);
  expect((await run.ended).code).toBe(76);
  expect(await codeOf(path)).toBe(0);
});

test('a run whose node goes as it ends is not recorded, and a lost reply loses no record', async () => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  const isRecord = (frame) => frame.opcode === Op.multi && frame.bytes.includes('beganAt');
  const held = proxy.holdFrom(isRecord);
  const run = begin(path, ['--server', proxy.address]);
  await held;
  await zk.delete((await new Lock(zk, path).contenders())[0].path);
  proxy.release();
  expect((await run.ended).stderr).toContain('may not be on record');
  expect((await zk.getData(`${path}.last-run`)).data).toBeNull();

  const dropped = proxy.drop(isRecord, 'reply');
  expect(await begin(path, ['--server', proxy.address]).ended).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
  await dropped;
  expect(await recordAt(zk, `${path}.last-run`)).toHaveProperty('beganAt');
});

test("a run begins when it is granted, by the ensemble's clock and not the host's", async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const clock = fileWith(`const Real = Date, now = () => Real.now() + 5 * 3600e3;
    globalThis.Date = class extends Real { static now = now; constructor(time = now()) { super(time); } };`);
  const ahead = { NODE_OPTIONS: `--require ${clock}` };
  const ensembleTime = async () => (await zk.setData('/', null)).mtime;
  const grant = await new Lock(zk, path).acquire();
  const run = begin(path, [], 'echo ready; read line', ahead);
  await run.sees(/waiting/);
  const earliest = await ensembleTime();
  await grant.release();
  await run.sees(/ready/);
  const latest = await ensembleTime();
  run.child.stdin.end('\n');
  await run.ended;
  const beganAt = Date.parse((await recordAt(zk, `${path}.last-run`)).beganAt);
  expect([earliest <= beganAt, beganAt <= latest]).toEqual([true, true]);
  expect(await codeOf(path, [], 'true', ahead)).toBe(75);
});

test('a record counts only within the time, and other data in its place is left alone', async () => {
  const zk = await rig.connect();
  const minutesAgo = (minutes) => JSON.stringify({ beganAt: new Date(Date.now() - minutes * 60_000), token: '1' });
  const runs = [minutesAgo(59), minutesAgo(61), minutesAgo(-1), minutesAgo(-61), 'settings'].map(async (data) => {
    const path = freshPath();
    await zk.create(`${path}.last-run`, data);
    return [await codeOf(path), `${(await zk.getData(`${path}.last-run`)).data}` === data];
  });
  expect((await Promise.all(runs)).join(' ')).toBe('75,true 0,false 75,true 0,false 70,true');
});

test('each key has a record of its own, and so has an OwnerLock', async () => {
  const [zk, path, owned] = [await rig.connect(), freshPath(), freshPath()];
  const [a, b, owner] = [
    ['--key', 'a'],
    ['--key', 'a_0000000001'],
    ['--layout', 'owner'],
  ];
  expect(await Promise.all([codeOf(path, a), codeOf(owned, owner)])).toEqual([0, 0]);
  const again = [codeOf(path, a), codeOf(path, b), codeOf(path), codeOf(owned, owner)];
  expect(await Promise.all(again)).toEqual([75, 0, 0, 75]);
  expect(await zk.getChildren(path)).toEqual([]);
  expect((await zk.getChildren(`${path}.last-run`)).sort()).toEqual(['a.key', 'a_0000000001.key']);
  expect(await zk.exists(owned)).toBeNull();
});

test('a record that may not be written stops the job before it runs', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  await zk.create(`${path}.last-run`, null, { acl: [{ perms: 1, scheme: 'world', id: 'anyone' }] });
  expect(await begin(path).ended).toEqual({ code: 77, stdout: '', stderr: expect.stringContaining('.last-run') });
});
