import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { Lock, OwnerLock, Permission, ReadWriteLock } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, proxyFor, useServer } from '../support/fixture.js';
import { CLI, commandLine, fileWith, launch, start, startInTerminal, stateOf } from './cli.js';

const rig = useServer();
const lock = (args, env?) => start(['lock', ...args], { ZK_CONNECT: rig.server.address, ...env });
const lockInTerminal = (args) => startInTerminal(['lock', '--server', rig.server.address, ...args]);
const sh = (script) => ['--', 'sh', '-c', script];

/** Prints each SIGINT, and exits with their count on SIGTERM. Its parent's pid tells that it is ready. */
const COUNTER = `let count = 0;
  process.on('SIGINT', () => console.log('interrupt ' + ++count)).on('SIGTERM', () => process.exit(count));
  process.on('SIGUSR2', () => console.log('caught up'));
  console.log('parent ' + process.ppid + ' .'); setTimeout(() => {}, 60000);`;

test('the command gets the token, stdin and its arguments untouched, and its status is passed on', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const script = 'echo "$ZK_BATON_TOKEN [$ZK_DIGEST$ZK_TLS_PASSPHRASE] $*"; read line; echo "$line"; exit 3';
  const secrets = { ZK_DIGEST: 'bob:secret', ZK_TLS_PASSPHRASE: 'secret' };
  const run = lock([`${path}/`, '--identity', 'me', ...sh(script), 'sh', '$HOME;*', '--help'], secrets);
  await run.sees(/\n/);
  const [holder] = await new Lock(zk, path).contenders();
  expect(holder.identity).toBe('me');
  run.child.stdin.end('typed\n');
  expect(await run.ended).toEqual({ code: 3, stdout: `${holder.token} [] $HOME;* --help\ntyped\n`, stderr: '' });
  expect(await childrenOf(zk, path)).toEqual([]);
});

test('a waiter says who holds, and runs only after the release', async () => {
  const path = freshPath();
  const grant = await new Lock(await rig.connect(), path, { identity: 'web\x1b[2J' }).acquire();
  const run = lock([path, '--', 'echo', 'ran']);
  await run.sees(/waiting for \S+: held by web\\u001b\[2J \(session 0x/);
  expect(run.stdout).toBe('');
  await grant.release();
  expect(await run.ended).toMatchObject({ code: 0, stdout: 'ran\n' });
});

test('--no-wait, --timeout and a signal each leave the queue without running the command', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  await new Lock(zk, path, { identity: 'other' }).acquire();
  const runs = [['-n'], ['--timeout', '200ms'], ['-nq'], []].map((flags) =>
    lock([path, ...flags, '--', 'echo', 'ran']),
  );
  await runs[3].sees(/waiting/);
  runs[3].child.kill('SIGTERM');
  expect(await Promise.all(runs.map((run) => run.ended))).toMatchObject([
    { code: 75, stdout: '', stderr: expect.stringContaining('is busy: held by other') },
    { code: 75, stdout: '', stderr: expect.stringContaining('after 200ms: held by other') },
    { code: 75, stdout: '', stderr: '' },
    { code: 143, stdout: '' },
  ]);
  expect(await childrenOf(zk, path)).toHaveLength(1);
});

test('shared holders admit each other and no exclusive one, and keys are independent', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  await new ReadWriteLock(zk, path).read.acquire();
  await new Lock(zk, path, { key: 'a' }).acquire();
  const codeOf = async (...flags) => (await lock([path, '-n', ...flags, '--', 'true']).ended).code;
  expect(await Promise.all([codeOf('--shared'), codeOf('--key', 'a'), codeOf('--key', 'b')])).toEqual([0, 75, 0]);
  expect(await Promise.all([codeOf(), codeOf('--layout', 'curator-write')])).toEqual([75, 75]);
});

test('a command that cannot be started gives 127 or 126, and frees the lock', async () => {
  const path = freshPath();
  const runs = ['no such command', fileWith('')].map((file) => lock([path, '-q', '--', file]).ended);
  expect(await Promise.all(runs)).toMatchObject([
    { code: 127, stderr: expect.stringMatching(/^zk-baton: cannot run no such command: .*sh -c.*\n$/) },
    { code: 126, stderr: expect.stringMatching(/permission denied\n$/) },
  ]);
  expect(await childrenOf(await rig.connect(), path)).toEqual([]);
});

test('a signal is passed on once, and reaches the children too', async () => {
  const run = lock([freshPath(), '--', process.execPath, '-e', COUNTER]);
  const shell = lock([freshPath(), ...sh('sleep 60 & echo "child $!"; wait')]);
  await run.sees(/parent/);
  run.child.kill('SIGINT');
  await run.sees(/interrupt 1/);
  run.child.kill('SIGTERM');
  expect((await run.ended).code).toBe(1);

  const [, child] = await shell.sees(/child (\d+)\n/);
  shell.child.kill('SIGTERM');
  expect((await shell.ended).code).toBe(143);
  expect(stateOf(child)).toBeNull();
});

test('Ctrl-C in a terminal reaches the command once', async () => {
  const run = lockInTerminal([freshPath(), '--', process.execPath, '-e', COUNTER]);
  const [, pid] = await run.sees(/parent (\d+) \./);
  // Two signals that arrive together merge into one. Stopped, zk-baton can only pass its own on afterwards.
  process.kill(Number(pid), 'SIGSTOP');
  run.child.stdin.write('\x03');
  await run.sees(/interrupt 1/);
  process.kill(Number(pid), 'SIGCONT');
  process.kill(Number(pid), 'SIGUSR2');
  await run.sees(/caught up/);
  process.kill(Number(pid), 'SIGTERM');
  expect((await run.ended).code).toBe(1);
});

describe.each([
  ['without a terminal', lock],
  ['in a terminal', lockInTerminal],
])('%s', (_, begin) => {
  test('children that outlive the command keep the lock until a signal ends them, but a daemon does not', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    const daemon = `setsid sh -c 'echo "daemon $$ ."; exec sleep 60 <&- >&- 2>&-' &`;
    const run = begin([path, ...sh(`${daemon} sleep 60 & echo "pids $PPID $! ."; exit 4`)]);
    const [, parent, child] = await run.sees(/pids (\d+) (\d+) \./);
    const [, daemonPid] = await run.sees(/daemon (\d+) \./);
    await run.sees(/keeps the lock/);
    expect(await new Lock(zk, path).tryAcquire()).toBeNull();
    process.kill(Number(parent), 'SIGTERM');
    expect((await run.ended).code).toBe(4);
    expect(stateOf(child)).toBeNull();
    expect(stateOf(daemonPid)).not.toBeNull();
    process.kill(Number(daemonPid));
  });

  test('a lost lock ends the command, its orphans and children that ignore SIGTERM', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    const stubborn = `sh -c 'trap "" TERM; echo "child $$ ."; exec sleep 60'`;
    const script = `trap 'echo told; exit 0' TERM; (${stubborn} &); setsid ${stubborn} & wait`;
    const run = begin([path, '--grace', '500ms', ...sh(script)]);
    const [, ...children] = await run.sees(/child (\d+) \..*child (\d+) \./s);
    await zk.delete((await new Lock(zk, path).contenders())[0].path);
    expect((await run.ended).code).toBe(76);
    expect(run.stdout).toContain('told');
    expect(run.stdout + run.stderr).toMatch(/is lost: its node was deleted.*; ending the command/);
    expect(children.map(stateOf)).toEqual([null, null]);
  });
});

test('a holder that is cut off has killed its command before the next is granted', async () => {
  const [proxy, path] = [await proxyFor(rig.server.port), freshPath()];
  const flags = ['--server', proxy.address, '--session-timeout', '4s'];
  const run = lock([path, ...flags, ...sh('trap "" TERM; echo "pid $$"; exec sleep 60')]);
  const [, pid] = await run.sees(/pid (\d+)\n/);
  proxy.silence();
  await new Lock(await rig.connect(), path).acquire();
  expect(stateOf(pid)).toBeNull();
  expect((await run.ended).code).toBe(76);
});

test('a lost lock whose session survives is released only after the command has ended', async () => {
  const [zk, proxy, path] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
  const flags = ['--server', proxy.address, '--session-timeout', '3s', '--grace', '1m'];
  const run = lock([path, ...flags, ...sh('trap "" TERM; echo ready; read line')]);
  await run.sees(/ready/);
  expect(run.stderr).toContain('keep --grace under 300ms');
  // The server hears the client, but the client has no proof of it.
  proxy.hold('toClient');
  await run.sees(/is lost/);
  proxy.release();
  await proxy.nextFrame((frame) => frame.direction === 'toClient' && frame.opcode === Op.ping);
  expect(await new Lock(zk, path).tryAcquire()).toBeNull();
  run.child.stdin.end('\n');
  expect((await run.ended).code).toBe(76);
  expect(await childrenOf(zk, path)).toEqual([]);
});

test('the command does not outlive a zk-baton that is killed outright', async () => {
  const run = lock([freshPath(), ...sh('trap "echo passed" USR2; sleep 60 & echo "pids $$ $!"; wait; wait')]);
  const [, ...pids] = await run.sees(/pids (\d+) (\d+)\n/);
  // By the time it passes a signal on, it has finished starting the command.
  run.child.kill('SIGUSR2');
  await run.sees(/passed/);
  expect(pids.map(stateOf)).not.toContain(null);
  run.child.kill('SIGKILL');
  await until('the command to end', () => pids.every((pid) => stateOf(pid) === null));
});

test('Ctrl-Z in a shell stops the command too, even one that ignores it, and fg resumes both', async () => {
  const shell = launch(['script', '-qec', 'exec bash --norc -i', '/dev/null'], { HISTFILE: '/dev/null' });
  const script = 'trap "" TSTP; echo "pid $$" >/dev/tty; read line </dev/tty; exit $line';
  shell.child.stdin.write(`${commandLine(['lock', '--server', rig.server.address, freshPath(), ...sh(script)])}\n`);
  const [, pid] = await shell.sees(/pid (\d+)\r/);
  shell.child.stdin.write('\x1a');
  await shell.sees(/Stopped/);
  await until('the command to stop', () => stateOf(pid) === 'T');
  shell.child.stdin.write('fg; exit $?\n');
  await until('the command to go on', () => stateOf(pid) === 'S');
  shell.child.stdin.write('9\n');
  expect((await shell.ended).code).toBe(9);
});

test('--layout owner contends with an OwnerLock', async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  const grant = await new OwnerLock(zk, path, { owner: 'service' }).acquire();
  const run = lock([path, '--layout', 'owner', '--identity', 'script', ...sh('echo ready; read line')]);
  await run.sees(/held by service/);
  await grant.release();
  await run.sees(/ready/);
  expect(`${(await zk.getData(path)).data}`).toBe('script');
  run.child.stdin.end('\n');
  expect((await run.ended).code).toBe(0);
});

test('inherited descriptors reach the command, and no others', async () => {
  const [input, output] = [fileWith('from a file\n'), fileWith('')];
  const script = 'ls /proc/$$/fd; cat <&3; cat <&5; echo written >&9; echo both ends >&7; head -1 <&6';
  // A file, a pipe's one end, both ends of another as make passes them, and gaps for Node's own to fall in.
  const setup = `exec 3<${input} 5< <(echo from a pipe) 6< <(:) 7>/proc/self/fd/6 9>>${output} 40<${input}`;
  const through = (prefix) => launch(['bash', '-c', `${setup}; ${prefix} sh -c '${script}'; exit $?`]).ended;
  const direct = await through('');
  expect(direct.stdout).toMatch(/\n9\nfrom a file\nfrom a pipe\nboth ends\n$/);
  expect(await through(commandLine(['lock', '--server', rig.server.address, freshPath(), '--']))).toEqual(direct);
  expect(readFileSync(output, 'utf8')).toBe('written\nwritten\n');
});

test.each([
  ['bash', 'nohup', '', 'survives'],
  ['sh', 'nohup', '</dev/null', 'survives'],
  ['bash', '', '', 'ends with'],
])('from %s, "%s zk-baton lock %s" %s a hang-up', async (shell, prefix, redirect, outcome) => {
  const [zk, path, log] = [await rig.connect(), freshPath(), fileWith('')];
  const script = 'trap "echo alive" USR2; echo "pids $PPID $$"; for i in $(seq 600); do sleep 0.1; done';
  const line = `${prefix} ${commandLine(['lock', '--server', rig.server.address, path, ...sh(script)])}`;
  const terminal = launch(['script', '-qec', `${line} ${redirect} >>${log} 2>&1; exit`, '/dev/null'], {
    SHELL: `/bin/${shell}`,
  });
  const logged = (pattern) => until(`the log to show ${pattern}`, () => pattern.exec(readFileSync(log, 'utf8')));
  const [, parent, job] = (await logged(/pids (\d+) (\d+)\n/)).map(Number);
  onTestFinished(() => void (stateOf(parent) && process.kill(parent)));
  const session = readFileSync(`/proc/${parent}/stat`, 'utf8').split(') ')[1].split(' ')[3];
  // The terminal closes, so its shell dies, and the kernel sends SIGHUP to the rest of the foreground.
  terminal.child.kill('SIGKILL');
  await until('the shell to end', () => stateOf(session) === null);
  if (outcome === 'survives') {
    process.kill(parent, 'SIGUSR2');
    await logged(/alive/);
    expect(await new Lock(zk, path).tryAcquire()).toBeNull();
    expect(stateOf(job)).not.toBeNull();
  } else await until('the job to end', () => stateOf(job) === null);
});

test('with no terminal, SIGHUP is passed on unless the shell names nohup', async () => {
  const script = 'trap "echo hup" HUP; trap "exit 5" USR2; echo "pid $PPID"; while :; do sleep 0.1; done';
  const outputs = [['env'], ['bash', '-c', 'nohup "$@"; exit', 'bash']].map(async (prefix) => {
    const run = launch([
      'setsid',
      ...prefix,
      ...CLI,
      'lock',
      '--server',
      rig.server.address,
      freshPath(),
      ...sh(script),
    ]);
    const pid = Number((await run.sees(/pid (\d+)\n/))[1]);
    process.kill(pid, 'SIGHUP');
    if (prefix[0] === 'env') await run.sees(/hup/);
    process.kill(pid, 'SIGUSR2');
    return (await run.ended).stdout.includes('hup');
  });
  expect(await Promise.all(outputs)).toEqual([true, false]);
});

test("a release that the server refuses is reported, and the session's end frees the lock", async () => {
  const [zk, path] = [await rig.connect(), freshPath()];
  await zk.create(path, null, { acl: [{ perms: Permission.READ | Permission.CREATE, scheme: 'world', id: 'anyone' }] });
  const { code, stderr } = await lock([path, ...sh('exit 3')]).ended;
  expect([code, stderr]).toEqual([3, expect.stringMatching(`^zk-baton: the server refused to release ${path}.*\n$`)]);
  expect(await childrenOf(zk, path)).toEqual([]);
});
