// The page that the installed command writes about real traffic, as a reader meets it.
import { renameSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Lock, ReadWriteLock } from '../../src/index.js';
import { fileWith, start } from '../cli/cli.js';
import { connectFor, freshPath, useServer } from '../support/fixture.js';
import { useChromium } from './chromium.js';

const rig = useServer();
const open = useChromium();

/** Runs `play`, which gets a way to connect through the tracer, and opens the page. */
async function pageOf(play, options?) {
  const file = fileWith('');
  const run = start(['trace', '--server', rig.server.address, '--listen', '0', '--html', file]);
  const [, address] = await run.sees(/listening on (\S+),/);
  await play(() => connectFor(address, { sessionTimeoutMs: 60_000 }), run);
  run.child.kill('SIGINT');
  expect((await run.ended).code).toBe(0);
  renameSync(file, `${file}.html`);
  return open(`${file}.html`, options);
}

const TALL = { viewport: { width: 1280, height: 2400 } };
const rows = (page, hasText) => page.locator('.row .line span', { hasText });
const chosen = (page) => page.locator('[aria-selected=true] span').textContent();
const places = (page) => page.locator('#queues li').allTextContents();

test('a frame shows its bytes, a field is marked and explained, and links lead from watch to event', async () => {
  const path = freshPath();
  const page = await pageOf(async (connect) => {
    const [a, b] = [await connect(), await connect()];
    await a.exists(path, { watch: () => {} });
    await b.create(path, 'hi');
    await a.ping();
  });
  expect(await page.locator('.lane b').allTextContents()).toEqual([rig.server.address, '#1', '#2']);
  await rows(page, `create2 ${path}`).first().click();
  await page.locator('.fields button', { hasText: '"hi"' }).hover();
  expect(await page.locator('.hex .marked').textContent()).toBe('000000026869');
  expect(await page.textContent('#explanation')).toMatch(
    `databytes ${16 + path.length} to ${21 + path.length}The node's data`,
  );
  await page.locator('.hex i').nth(11).hover();
  expect(await page.textContent('.fields .marked')).toBe('type15(create2)');

  await rows(page, 'event created').click();
  await page.getByRole('button', { name: /^Watch, .* earlier/ }).click();
  expect(await chosen(page)).toBe(`exists ${path}, watch`);
  expect(await page.locator('.linked span').allTextContents()).toEqual(['exists NO_NODE', `event created ${path}`]);
  await page.keyboard.press('Enter');
  expect(await chosen(page)).toBe('exists NO_NODE');

  await page.keyboard.press('Home');
  await page.keyboard.press('ArrowDown');
  expect(await chosen(page)).toMatch(/^connect session 0x/);
  for (let n = 0; n < 5; n++) await page.keyboard.press('ArrowRight');
  expect(await page.locator('.hex .marked').textContent()).toBe(`00000010${'**'.repeat(16)}`);
  await page.keyboard.press('ArrowUp');
  expect(await chosen(page)).toBe('connect a new session');

  expect(await rows(page, /^ping|config/).count()).toBe(0);
  await page.getByLabel('Show heartbeats').check();
  expect(await rows(page, /^ping/).count()).toBeGreaterThanOrEqual(2);
});

test('a queue is drawn as it stood, from the multi that makes a new lock to the close of a session', async () => {
  const path = freshPath();
  const page = await pageOf(async (connect, run) => {
    const [a, b] = [await connect(), await connect()];
    const first = await new Lock(a, path).acquire();
    const second = new Lock(b, path).acquire();
    await run.sees(/#2 < getChildren/);
    await first.release();
    await second;
    await b.close();
  }, TALL);
  expect(await places(page)).toEqual([]);
  await rows(page, /^multi .*0000000000$/).click();
  expect(await places(page)).toEqual(['#1node 0, in front']);
  await rows(page, '2 children').first().click();
  expect(await places(page)).toEqual(['#1node 0, in front', '#2node 1, waits']);
  await rows(page, 'delete ok').first().click();
  expect(await places(page)).toEqual(['#2node 1, in front']);
  await page.keyboard.press('End');
  expect(await places(page)).toEqual([]);
});

test('readers share the front of a queue, and a listing reveals contenders that are not traced', async () => {
  const [path, outsider] = [freshPath(), await rig.connect()];
  const page = await pageOf(async (connect, run) => {
    await new ReadWriteLock(outsider, path).read.acquire();
    const [a, b] = [await connect(), await connect()];
    await new ReadWriteLock(a, path).read.acquire();
    new ReadWriteLock(b, path).write.acquire().catch(() => {});
    await run.sees(/#2 < getChildren/);
  });
  await page.keyboard.press('End');
  expect(await places(page)).toEqual([
    'not tracednode 0, reader, in front',
    '#1node 1, reader, in front',
    '#2node 2, waits',
  ]);
});

test('markup in data and in paths stays text', async () => {
  const markup = "</script><!--<script><img src=x onerror=console.log(1)>$&$'";
  const path = `${freshPath()}<img src=x><b>`;
  const page = await pageOf(async (connect) => {
    const zk = await connect();
    await zk.create(path, markup);
    await new Lock(zk, path).acquire();
  });
  await rows(page, `create2 ${path}`).first().click();
  expect(await page.locator('.fields span').allTextContents()).toContain(JSON.stringify(markup));
  await page.keyboard.press('End');
  expect(await page.textContent('#queues code')).toBe(path);
  expect(await page.locator('img').count()).toBe(0);
});

test('a long trace draws only the rows in view, and says what its limits left out', async () => {
  const path = freshPath();
  const page = await pageOf(async (connect) => {
    const zk = await connect();
    await zk.create(path, Buffer.alloc(5000, 'x'));
    for (let batch = 0; batch < 21; batch++) await Promise.all(Array.from({ length: 500 }, () => zk.exists('/none')));
  });
  expect(await page.textContent('#left-out')).toMatch(/first 20,000 rows.*Left out: 1,0\d\d later frames/);
  await rows(page, 'create2').first().click();
  await page.locator('.fields button', { hasText: '5000 bytes' }).hover();
  expect(await page.textContent('#explanation')).toContain('the first 512 bytes');
  await page.keyboard.press('End');
  expect(Number((await page.getAttribute('[aria-selected=true]', 'id')).slice('step-'.length))).toBeGreaterThan(19_990);
  expect(await page.locator('.row').count()).toBeLessThan(60);
});

test('it fits a narrow window, and follows the dark mode', async () => {
  const options = { viewport: { width: 360, height: 700 }, colorScheme: 'dark' };
  const page = await pageOf(async (connect) => (await connect()).create(freshPath(), 'x'.repeat(300)), options);
  await rows(page, 'create2').first().click();
  await page.keyboard.press('ArrowLeft');
  for (const selector of ['[aria-selected=true]', '.hex .marked i', '.fields .marked', '#explanation']) {
    const { x, y, width, height } = await page.locator(selector).first().boundingBox();
    expect([x >= 0, y >= 0, x + width <= 360, y + height <= 701], selector).toEqual([true, true, true, true]);
  }
  const brightness = () => page.evaluate('Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/))');
  expect(await brightness()).toBeLessThan(50);
  await page.emulateMedia({ colorScheme: 'light' });
  expect(await brightness()).toBeGreaterThan(200);
});

test('a trace without traffic says so', async () => {
  const page = await pageOf(async () => {});
  await page.keyboard.press('ArrowDown');
  expect(await page.textContent('#frame')).toBe('There are no frames to show.');
});
