import { dirname, join } from 'node:path';
import { beforeAll, describe, expect, inject, test } from 'vitest';
import { makeCertificates } from '../../rig/certificates.js';
import { useServer } from '../support/fixture.js';
import { copyCheckout, install, run, writeReadmeExample } from '../support/packed.js';
import { LOST_LOCK_REPORT, newestNode, tool } from './tools.js';

const app = inject('app');
const certificates = await makeCertificates();
const rig = useServer({ tls: certificates });

describe.each([
  ['this Node', () => [process.execPath]],
  ['the newest Node', async () => [await newestNode()]],
  ['Bun', () => [tool('bun'), '--no-install']],
  ['Deno', () => [tool('deno'), 'run', '--allow-all', '--cached-only']],
])('in %s', (_, find) => {
  let runtime = [];
  beforeAll(async () => {
    runtime = await find();
  });

  test("the README's example runs, and exits by itself", async () => {
    expect(await run(app, [...runtime, writeReadmeExample(app, rig.server.address)])).toMatch(/token \d+/);
  });

  test('a lock is handed over, lost and taken again, on a server from zk-baton/testing', async () => {
    expect(await run(app, [...runtime, 'lost-lock.mjs'])).toBe(LOST_LOCK_REPORT);
  });

  test('import and require give one copy of each class', async () => {
    expect(await run(app, [...runtime, 'both-ways.cjs'])).toBe('function true\n');
  });

  test('TLS carries a large node, and refuses a server that is not trusted', async () => {
    const target = { address: rig.server.secureAddress, tls: { ca: certificates.ca, ...certificates.client } };
    expect(await run(app, [...runtime, 'tls.mjs'], { TARGET: JSON.stringify(target) })).toBe('done\n');
  });
});

test('a failed call names the function that awaited it, and a call that succeeds makes no Error', async () => {
  const output = await run(app, ['node', 'stack.mjs'], { ADDRESS: rig.server.address });
  const { madeBySuccesses, madeByFailures, stacks } = JSON.parse(output);
  expect(madeBySuccesses).toBe(0);
  expect(madeByFailures).toBeGreaterThanOrEqual(10);
  expect(Object.keys(stacks)).toHaveLength(10);
  for (const [call, stack] of Object.entries(stacks)) expect.soft(stack, call).toContain('usersFunction');
});

test("installed from a git URL, the package builds itself and runs the README's example", async () => {
  const [repository, fromGit] = ['repository', 'from-git'].map((name) => join(dirname(app), name));
  copyCheckout(repository);
  const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', '-c', 'commit.gpgsign=false'];
  for (const step of ['init', 'add .', 'commit -m all']) await run(repository, [...git, ...step.split(' ')]);
  await install(fromGit, '--prefer-offline', `git+file://${repository}`);
  expect(await run(fromGit, ['node', writeReadmeExample(fromGit, rig.server.address)])).toMatch(/token \d+/);
});
