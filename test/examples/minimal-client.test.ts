// test/course puts this client through the checker's stages, step by step.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { blocksOf } from '../../scripts/markdown.js';
import { Lock } from '../../src/index.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import { childrenOf, freshPath, proxyFor, untilChildren, useServer } from '../support/fixture.js';

const rig = useServer({ tickTime: 250 });
const CLIENT = 'examples/minimal-client/client.ts';

function startClient() {
  const child = spawn(process.execPath, ['--import', 'tsx', CLIENT]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ask = async (command) => {
    child.stdin.write(`${command}\n`);
    return (await lines.next()).value;
  };
  return { child, ask };
}

test('the steps of the course add up to the client, which needs only Node', () => {
  const steps = blocksOf(readFileSync('docs/protocol.md', 'utf8')).filter(({ language }) => language === 'typescript');
  const source = readFileSync(CLIENT, 'utf8');
  expect(steps.map(({ code }) => code).join('\n')).toBe(source);
  expect(source.match(/from '(?!node:).*/g)).toBeNull();
});

test('its lock and Lock exclude each other, and it ends with its input', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const lock = new Lock(zk, path);
  const grant = await lock.acquire();
  const { child, ask } = startClient();
  expect(await ask(`connect ${LOOPBACK} ${rig.server.port} 30000`)).toMatch(/^connected \d+$/);
  expect(await ask(`lock ${path}/missing`)).toBe('error -101');
  const answer = ask(`lock ${path}`);
  await untilChildren(zk, path, 2);
  await grant.release();
  expect(await answer).toBe('locked');
  expect(await lock.tryAcquire()).toBeNull();
  expect(await ask('unlock')).toBe('unlocked');
  child.stdin.end();
  expect(await once(child, 'exit')).toEqual([0, null]);
  expect(await childrenOf(zk, path)).toEqual([]);
});

test('it gives up on a server that goes silent', async () => {
  const proxy = await proxyFor(rig.server.port);
  const { child, ask } = startClient();
  expect(await ask(`connect ${LOOPBACK} ${proxy.port} 1500`)).toMatch(/^connected/);
  proxy.silence();
  expect(await text(child.stderr)).toBe('the server went silent\n');
});
