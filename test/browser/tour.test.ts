// The whole tour, on three real servers: its page must show what its stories and docs/ensemble.md say.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { ENSEMBLE_PAGE, listingsOf } from '../../examples/tour/page.js';
import { fileWith, launch } from '../cli/cli.js';
import { useChromium } from './chromium.js';

const open = useChromium();

/** What each scene's listing must have, in this order. */
const PLOTS = {
  write: /A > S\d +create2.*REQUEST.*PROPOSAL.*ACK.*COMMIT.*S\d > B +event created/s,
  pings: /cut off.*S\d > A +ping.*PROPOSAL \S+ closeSession.*B +\[holds the lock.*S\d > A +ping/s,
  lease: /multi check.*COMMIT.*cut off.*REVALIDATE[^\n]*lost.*LOCK_LOST.*closeSession.*B +\[holds the lock/s,
  election: /crashes.*vote.*FOLLOWERINFO.*LEADERINFO.*ACKEPOCH.*NEWLEADER.*UPTODATE.*COMMIT 0x\w+00000001.*setData ok/s,
};

test('the tour plays its stories on three servers, and its page explains every field', {
  timeout: 180_000,
}, async () => {
  const file = `${fileWith('')}.html`;
  const run = launch([process.execPath, '--import', 'tsx', 'examples/tour/main.ts', '--html', file]);
  const { code, stdout, stderr } = await run.ended;
  expect(code, stderr).toBe(0);
  const printed = stdout.split('\n\n').filter((paragraph) => paragraph.startsWith(' 0.000'));
  const documented = listingsOf(readFileSync(ENSEMBLE_PAGE, 'utf8'));
  for (const [index, [id, plot]] of Object.entries(PLOTS).entries()) {
    expect(printed[index]).toMatch(plot);
    expect(documented.get(id)).toMatch(plot);
  }

  const page = await open(file);
  const { scenes, steps, texts } = JSON.parse(await page.textContent('#data'));
  const unexplained = steps.flatMap(({ name, fields }) =>
    fields.filter(([field, , , about]) => field === 'undecoded' || !texts[about]).map(([field]) => `${name} ${field}`),
  );
  expect(unexplained).toEqual([]);
  for (const [index, { story, lanes, stepIds }] of scenes.entries()) {
    expect(await page.textContent('#story')).toBe(story);
    expect(await page.locator('.row').count()).toBeGreaterThan(1);
    const used = stepIds.flatMap((id) => [steps[id].from, steps[id].to]);
    expect(lanes.map(({ name }) => name)).toEqual(expect.arrayContaining(used));
    if (index < scenes.length - 1) await page.getByLabel('Next scene').click();
  }

  await page.selectOption('#scene', { index: scenes.findIndex(({ id }) => id === 'write') });
  await page.locator('.row .line span', { hasText: 'create2' }).first().click();
  for (const name of [/^Passed on/, /^Proposal/, /^Commit/]) await page.getByRole('button', { name }).first().click();
  expect(await page.textContent('h2')).toMatch(/^COMMIT/);
});
