// The guides' commands, taken from the pages. Only the servers, the job's path and the tokens are replaced.
import { chmodSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { blocksOf } from '../../scripts/markdown.js';
import { Lock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, untilChildren, useServer } from '../support/fixture.js';
import { BIN, fileWith, launch, stateOf } from './cli.js';

const rig = useServer();
const PATH = `${BIN}:${dirname(process.execPath)}:/usr/bin:/bin`;

function codeOf(page, language) {
  const blocks = blocksOf(readFileSync(`docs/${page}.md`, 'utf8'));
  return blocks.filter((block) => block.language === language).map(({ code }) => code);
}

/** Gives a test its own chroot, and returns what turns the page's text into this machine's. */
async function localizer(zk, job) {
  const { path: chroot } = await zk.create(freshPath());
  const file = fileWith(job);
  chmodSync(file, 0o755);
  return (text) =>
    text
      .replace('zk1:2181,zk2:2181,zk3:2181', rig.server.address + chroot)
      .replace('/opt/jobs/report', file)
      .replace('PATH=/usr/local/bin:/usr/bin:/bin', `PATH=${PATH}`)
      .replace('/usr/local/bin/', `${BIN}/`);
}

/** As cron and systemd start a program: in a new session, and with only these variables. */
const launchBare = (variables, argv) => launch(['setsid', 'env', '-i', ...variables, ...argv]);

test('the crontab on three hosts repeats a failed run, then skips quietly, until a run is forced', async () => {
  const localize = await localizer(await rig.connect(), '#!/bin/sh\necho ran; ! mkdir "$0.failed-once" 2>&-\n');
  const crontab = localize(codeOf('guides/cron', 'crontab')[0]);
  const cron = (line) => launchBare(crontab.match(/^\w+=.*/gm), ['/bin/sh', '-c', line]).ended;
  const [, line] = /^0 \* \* \* \* (.*)/m.exec(crontab);
  const runs = await Promise.all([line, line, line].map(cron));
  expect(runs.sort((a, b) => a.code - b.code)).toEqual([
    { code: 0, stdout: 'ran\n', stderr: '' },
    { code: 1, stdout: 'ran\n', stderr: '' },
    { code: 75, stdout: '', stderr: '' },
  ]);
  expect(await cron(localize(codeOf('guides/cron', 'sh')[0]))).toEqual({ code: 0, stdout: 'ran\n', stderr: '' });
});

test.each([
  ["the guide's KillMode", 1, (unit) => unit],
  ["systemd's default", 2, (unit) => unit.replace(/^KillMode=.*/m, '')],
])('stopping the unit with %s gives the job %d SIGTERM', async (_, expected, change) => {
  const job = `#!/bin/sh
    trap 'echo terminated' TERM; trap 'trap - TERM; kill $$' USR2; echo "pid $$"
    while :; do sleep 0.05; done`;
  const unit = change((await localizer(await rig.connect(), job))(codeOf('guides/cron', 'ini')[0]));
  const setting = (name) => new RegExp(`^${name}=(.*)`, 'm').exec(unit)?.[1];
  const run = launchBare([`PATH=${PATH}`, setting('Environment')], setting('ExecStart').split(' '));
  const pid = Number((await run.sees(/pid (\d+)\n/))[1]);
  const count = () => run.stdout.split('terminated').length - 1;

  // As systemd.kill(5) has it: the main process, and then, unless the mode is mixed, all the others.
  run.child.kill('SIGTERM');
  await until('the first signal', () => count() === 1);
  if (setting('KillMode') !== 'mixed') {
    process.kill(-pid, 'SIGTERM');
    await until('the second signal', () => count() === 2);
  }
  expect(stateOf(run.child.pid)).not.toBeNull();
  run.child.kill('SIGUSR2');
  const { code } = await run.ended;
  expect(count()).toBe(expected);
  expect(setting('SuccessExitStatus').split(' ')).toContain(`${code}`);
});

test('the steps for a stuck lock print what the guide shows', async () => {
  const [zk, other] = [await rig.connect(), await rig.connect()];
  const backup = await new Lock(zk, '/locks/backup', { identity: 'db-1:2210' }).acquire();
  await new Lock(zk, '/locks/deploy', { identity: 'build-1:4711' }).acquire();
  const waiter = new Lock(other, '/locks/deploy', { identity: 'build-2:902' });
  const granted = waiter.acquire();
  await untilChildren(zk, '/locks/deploy', 2);
  const [stuck, next] = await waiter.contenders();
  const tokens = { 9377: backup.token, 8113: stuck.token, 8140: next.token };
  const shape = (text) => text.replace(/0x[\da-f]+|\b(\d+[hms])+\b/g, '_').replace(/ +/g, ' ');

  const codes = [];
  for (const block of codeOf('guides/stuck-lock', 'console')) {
    const [, line, shown] = /^\$ (.*?)\n(.*)/s.exec(block.replace(/\b(9377|8113|8140)\b/g, (token) => tokens[token]));
    const { code, stdout, stderr } = await launch(['sh', '-c', line], { PATH, ZK_CONNECT: rig.server.address }).ended;
    expect(shape(stdout + stderr)).toBe(shape(shown));
    codes.push(code);
  }
  expect(codes).toEqual([0, 0, 65, 0]);
  expect((await granted).held).toBe(true);
});

test("the examples of the command's manual run their programs", async () => {
  const job = fileWith('#!/bin/sh\necho "$0" "$@"\n');
  chmodSync(job, 0o755);
  for (const name of ['backup.sh', 'deploy.sh', 'report.sh', 'migrate']) symlinkSync(job, join(dirname(job), name));
  const localize = await localizer(await rig.connect(), '');
  const script = localize(
    codeOf('cli', 'sh')
      .join('')
      .replace(/^npm install .*/m, ''),
  );
  expect(await launch(['sh', '-ec', `cd "$0"\n${script}`, dirname(job)], { PATH }).ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^.\/backup.sh\n.\/deploy.sh production\n.\/report.sh\n.\/migrate --fence \d+\n$/),
  });
});

test("the manual's session with nodes prints what it shows", async () => {
  const { path: chroot } = await (await rig.connect()).create(freshPath());
  const session = codeOf('cli', 'console').find((block) => block.startsWith('$ zk-baton mkdir'));
  const script = session.match(/(?<=^\$ ).*/gm).join('\n');
  expect(await launch(['sh', '-ec', script], { PATH, ZK_CONNECT: rig.server.address + chroot }).ended).toEqual({
    code: 0,
    stdout: session.replace(/^\$ .*\n?/gm, ''),
    stderr: '',
  });
});
