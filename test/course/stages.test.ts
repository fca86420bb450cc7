import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync, transformSync } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { type Checker, startChecker } from '../../examples/course/checker.js';
import { STAGES } from '../../examples/course/stages.js';
import { anchorsOf, blocksOf } from '../../scripts/markdown.js';
import { makeScratch } from '../../src/testing/scratch.js';

const course = readFileSync('docs/protocol.md', 'utf8');
const scratch = makeScratch();
const flawed = (flaw) => [process.execPath, 'test/course/flawed-client.mjs', flaw];
const baton = join(scratch.path, 'baton.mjs');
const LIMIT = { timeout: 180_000 };
let checker: Checker;

beforeAll(async () => {
  const entryPoints = ['examples/course/adapters/baton.ts'];
  buildSync({ entryPoints, outfile: baton, bundle: true, platform: 'node', format: 'esm' });
  checker = await startChecker();
});
afterAll(async () => {
  await checker?.stop();
  scratch.remove();
});

/** Stages mostly wait, so several run side by side. Too many at once would stall the proxies, and sessions would expire. */
const lanes = { free: 6, waiting: [] };

async function inLane(work) {
  if (lanes.free-- <= 0) await new Promise((resolve) => lanes.waiting.push(resolve));
  return work().finally(() => {
    lanes.free++;
    lanes.waiting.shift()?.();
  });
}

/** The reports of the stages that fail. */
async function failuresOf(command, stages) {
  const reports = await Promise.all(
    stages.map((stage) => inLane(() => checker.check(stage, { command, stderr: 'ignore' }))),
  );
  return reports.filter(Boolean);
}

test('every stage points to a section of the course, and has a step that runs it', () => {
  expect(STAGES.filter(({ section }) => !anchorsOf(course).has(section))).toEqual([]);
  const run = [...course.matchAll(/^npm run course -- --stage (\d+) /gm)].map(([, number]) => Number(number));
  expect(run).toEqual(STAGES.map(({ number }) => number));
});

test.concurrent.for([
  ['zk-baton', [process.execPath, baton]],
  ['a client that makes other choices', flawed('none')],
])('%s passes every stage', LIMIT, async ([, command], { expect }) => {
  expect(await failuresOf(command, STAGES)).toEqual([]);
});

test.concurrent(
  "the course's client passes each stage up to the lock with the code so far",
  LIMIT,
  async ({ expect }) => {
    const upTo = (number) => {
      const blocks = blocksOf(course.slice(0, course.indexOf(`npm run course -- --stage ${number} `)));
      const source = blocks.flatMap(({ language, code }) => (language === 'typescript' ? [code] : [])).join('\n');
      const file = join(scratch.path, `step-${number}.mjs`);
      writeFileSync(file, transformSync(source, { loader: 'ts' }).code);
      return [process.execPath, file];
    };
    const stepByStep = STAGES.slice(0, 5).map((stage) => failuresOf(upTo(stage.number), [stage]));
    const failures = await Promise.all([...stepByStep, failuresOf(upTo(6), STAGES.slice(0, 7))]);
    expect(failures.flat()).toEqual([expect.stringMatching(/^Stage 7 /)]);
  },
);

test.concurrent.for([
  [1, 'little-endian', /big-endian int.*0000002d +length=45.*not a whole frame, 48 bytes\n +2c000000/s],
  [2, 'asked-timeout', /granted a timeout of 6000 ms.*fffffffe +xid=-2/s],
  [3, 'characters', /do not add up.*00000006 68c3a96c 6c6f.*create, malformed.*data="héll".*fits no field.*6f000000/s],
  [4, 'whole-reads', /No line "children".*whole frame|exited with status/],
  [5, 'listens-late', /came in one piece/],
  [6, 'no-second-look', /said "locked" when the waiter ahead of it gave up/],
  [7, 'creates-again', /behind its own node/],
  [8, 'new-session', /does not carry the session's id/],
  [9, 'deaf-to-expiry', /No line "lost"/],
  [10, 'trusts-pings', /had not said "lost"/],
  [10, 'trusts-reads', /had not said "lost"/],
])('stage %i is the first that the flaw %s fails', LIMIT, async ([number, flaw, cause], { expect }) => {
  const failures = await failuresOf(flawed(flaw), STAGES.slice(0, number));
  expect(failures).toEqual([expect.stringMatching(`^Stage ${number} `)]);
  expect(failures[0]).toMatch(cause);
  expect(failures[0]).toContain(`docs/protocol.md#${STAGES[number - 1].section}`);
});

const BARE_HANDSHAKE = `read -r _ host port _; exec 3<>"/dev/tcp/$host/$port"
  { printf '\\0\\0\\0\\x2c'; head -c 14 /dev/zero; printf '\\x75\\x30'; head -c 11 /dev/zero; printf '\\x10'; head -c 16 /dev/zero; } >&3`;

test.concurrent.for([
  ['is missing', ['./no-such-program'], 'There is no program "./no-such-program"'],
  ['is not executable', ['./README.md'], 'is not executable'],
  ['crashes', ['sh', '-c', 'kill -s SEGV $$'], 'was killed by SIGSEGV'],
  ['exits', ['sh', '-c', 'exit 3'], 'exited with status 3'],
  ['hangs', ['sleep', '60'], 'it has not connected'],
  ['floods', ['cat', '/dev/zero'], 'flooded stdout'],
  ['chatters', ['sh', '-c', 'printf "\\033[2Jhello\\n"; sleep 60'], 'got "\\u001b[2Jhello"'],
  ['forgets the newline', ['sh', '-c', 'printf connected; sleep 60'], 'with no newline'],
  ['never flushes', ['bash', '-c', `${BARE_HANDSHAKE}; sleep 60`], 'does not flush stdout'],
  ['only pretends', ['sh', '-c', 'echo connected 1; sleep 60'], 'has given it no session'],
])('a program that %s is told so', async ([, command, cause], { expect }) => {
  expect(await checker.check(STAGES[0], { command, patienceMs: 2000 })).toContain(cause);
});
