import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { listingsOf, PAGE } from '../../examples/tour/page.js';
import { OPERATIONS } from '../../src/protocol/catalog.js';
import { serverError } from '../../src/protocol/error-codes.js';
import { fileWith, launch } from './cli.js';

const TOUR = [process.execPath, '--import', 'tsx', 'examples/tour/main.ts'];
const page = readFileSync(PAGE, 'utf8');

/** Masks what no two runs share, and the one field that depends on the server's version. */
function comparable(listing) {
  const frames = listing
    .replace(/^ {4}\w{8} \w{8} +(sessionId=0x(?!0$)|[cm]time=)\w+$/gm, '$1')
    .replace(/(xid=-1\n) {4}.* zxid=.*/g, '$1zxid')
    .replace(/_c_\w{4}…/g, '_c_…')
    // The server lists children by the hash of their names, which hold uuids.
    .replace(/(?<=children\[\d+\] ).*/g, (names) => names.split(' ').sort().join(' '))
    .split(/\n(?=[AB] [<>])/);
  // Each client's stream in each direction has one order. How the streams interleave is a race.
  return ['A >', 'A <', 'B >', 'B <'].map((stream) => frames.filter((frame) => frame.startsWith(stream)));
}

test('the listings in docs/protocol.md are what the tour prints (npm run tour -- --write renews them)', async () => {
  const { code, stdout, stderr } = await launch([...TOUR, '--no-ensemble', '--html', fileWith('')]).ended;
  expect(code, stderr).toBe(0);
  const printed = stdout.split('\n\n').filter((paragraph) => /^[AB] [<>]/.test(paragraph));
  expect(printed).toHaveLength(13);
  const listings = listingsOf(page);
  expect(listings.size).toBeGreaterThanOrEqual(12);
  for (const [id, listing] of listings) expect(printed.map(comparable), id).toContainEqual(comparable(listing));
});

test("the page's tables have every opcode and every error that a server sends", () => {
  for (const { opcode, name } of OPERATIONS.values()) expect(page).toContain(`| ${opcode} | ${name} |`);
  const known = Array.from({ length: 200 }, (_, i) => -1 - i).filter(
    (err) => !/unknown error/.test(serverError(err).reason),
  );
  expect(known.filter((err) => !page.includes(`| ${err} | ${serverError(err).code} |`))).toEqual([-4, -122]);
});

test("the page's links to the code lead to files", () => {
  const links = [...page.matchAll(/\]\((\.\.\/[^)]+)\)/g)].map(([, link]) => link);
  expect(links).not.toEqual([]);
  expect(links.filter((link) => !existsSync(new URL(link, PAGE)))).toEqual([]);
});
