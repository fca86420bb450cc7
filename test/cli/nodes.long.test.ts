import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { Op } from '../../rig/proxy.js';
import { digestId, Permission } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { freshPath, proxyFor, useServer } from '../support/fixture.js';
import { commandLine, fileWith, launch, start, startInTerminal } from './cli.js';

const rig = useServer({ sequenceCounters: { '/old/bell\u0007': 0, '/old/fine': 0 } });
const begin = (...args) => start(args, { ZK_CONNECT: rig.server.address });
const run = (...args) => begin(...args).ended;
const linesOf = async (...args) => (await run(...args)).stdout.split('\n').slice(0, -1);
/** In the script, `%` stands for the command with these arguments. */
const shell = (script, args, env = {}) =>
  launch(['bash', '-o', 'pipefail', '-c', script.replace('%', commandLine(args))], {
    ZK_CONNECT: rig.server.address,
    ...env,
  }).ended;
const inTerminal = async (...args) => (await startInTerminal(args, { ZK_CONNECT: rig.server.address }).ended).stdout;

const SILENT = { code: 0, stdout: '', stderr: '' };
const failure = (code, text) => ({ code, stdout: '', stderr: expect.stringContaining(text) });
const anyone = (perms) => [{ perms, scheme: 'world', id: 'anyone' }];
const ONLY_BOB = [{ perms: 31, scheme: 'digest', id: digestId('bob', 'secret') }];

async function makeTree(zk, root, below) {
  const paths = [root, ...below.map((path) => `${root}/${path}`)];
  for (let at = 0; at < paths.length; at += 2000) {
    await zk.multi(paths.slice(at, at + 2000).map((path) => ({ op: 'create', path })));
  }
  return paths.slice(1);
}

async function stateOf(zk, path) {
  const { data, stat } = await zk.getData(path);
  return `${data} v${stat.version}`;
}

describe('ls', () => {
  test('lists names, paths, details or JSON, in order and with hostile names escaped', async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    await makeTree(zk, root, ['b', 'a', 'a/x', 'a-b', 'c\u202e']);
    const { stat } = await zk.create(`${root}/a/live`, 'abc', { ephemeral: true });
    const [names, paths, long, json, longJson, leaf, top, missing] = await Promise.all([
      linesOf('ls', `${root}//`),
      linesOf('ls', '-R', root),
      linesOf('ls', '-l', `${root}/a`),
      run('ls', root, '--json'),
      run('ls', root, '--recursive', '--long', '--json'),
      run('ls', `${root}/b`, '--json'),
      linesOf('ls'),
      run('ls', `${root}/none`, '--json'),
    ]);
    expect(names).toEqual(['a', 'a-b', 'b', 'c\\u202e']);
    expect(paths).toEqual(['a', 'a/live', 'a/x', 'a-b', 'b', 'c\\u202e'].map((path) => `${root}/${path}`));
    const modified = `${new Date(stat.mtime).toISOString().slice(0, 19)}Z`;
    expect(long.map((line) => line.split(/ +/))).toEqual([
      ['BYTES', 'CHILDREN', 'VERSION', 'MODIFIED', 'SESSION', 'NAME'],
      ['3', '0', '0', modified, `0x${zk.sessionId.toString(16)}`, 'live'],
      ['0', '0', '0', expect.any(String), '-', 'x'],
    ]);
    expect(json.stdout).toMatch(/^[ -~\n]+$/);
    expect(JSON.parse(json.stdout)).toEqual(['a', 'a-b', 'b', 'c\u202e']);
    expect(JSON.parse(longJson.stdout)[1]).toMatchObject({ path: paths[1], czxid: `${stat.czxid}`, dataLength: 3 });
    expect(leaf).toEqual({ ...SILENT, stdout: '[]\n' });
    expect(top).toContain('zookeeper');
    expect(missing).toEqual(failure(66, `there is no node ${root}/none`));
  });

  test('names a branch that it may not read, and shows the rest', async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    await makeTree(zk, root, ['a', 'a/secret', 'b', 'b/c']);
    await zk.setACL(`${root}/a`, ONLY_BOB);
    expect(await run('ls', '-r', root)).toEqual({
      code: 77,
      stdout: `${root}/a\n${root}/b\n${root}/b/c\n`,
      stderr: `zk-baton: not allowed to read ${root}/a\n`,
    });
  });

  test('a name that ZooKeeper forbids is escaped and stops no walk, and rm removes its tree', async () => {
    const said = expect.stringMatching(/^zk-baton: cannot read \/old\/bell\\u0007, .*\n$/);
    expect(await Promise.all([run('ls', '/old'), run('ls', '-r', '/old'), run('queue', '-r', '/old')])).toEqual([
      { ...SILENT, stdout: 'bell\\u0007\nfine\n' },
      { code: 77, stdout: '/old/bell\\u0007\n/old/fine\n', stderr: said },
      { code: 77, stdout: '', stderr: said },
    ]);
    expect(await run('rm', '-r', '/old')).toEqual(SILENT);
  });

  test('a large tree is read only as fast as it is printed, in order through a cut, and rm removes it', async () => {
    const [zk, proxy, root] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
    const names = (count) => Array.from({ length: count }, (_, n) => `${1000 + n}`.padEnd(40, 'x'));
    const below = names(20).flatMap((a, n) => [a, ...names(n % 2 ? 300 : 200).map((b) => `${a}/${b}`)]);
    const paths = await makeTree(zk, root, below);
    const args = ['ls', '-r', root, '--server', proxy.address];
    expect(await shell('% | head -n 1', args)).toEqual({ ...SILENT, stdout: `${paths[0]}\n` });
    const reads = proxy
      .takeFrames()
      .filter(({ direction, opcode }) => direction === 'toServer' && opcode === Op.exists);
    expect(reads.length).toBeLessThan(paths.length / 2);

    const cuts = [proxy.drop(({ path }) => path === paths[2000])];
    expect(await linesOf(...args)).toEqual(paths);
    cuts.push(proxy.drop(({ path }) => path === paths[2000], 'reply'));
    expect(await run('rm', '-r', root, '--server', proxy.address)).toEqual(SILENT);
    await Promise.all(cuts);
    expect(await zk.exists(root)).toBeNull();
  });
});

describe('get and set', () => {
  test('a megabyte of binary data goes in and comes out unchanged, and a closed pipe is no error', async () => {
    const [path, bytes] = [`${freshPath()}/new/node`, randomBytes(1_000_000)];
    const env = { IN: fileWith(bytes), OUT: fileWith('') };
    expect(await shell('cat "$IN" | %', ['set', path, '-'], env)).toEqual(SILENT);
    const [piped, closed, json, full] = await Promise.all([
      shell('% | cat >"$OUT"', ['get', `${path}/`], env),
      shell('% | true', ['get', path]),
      run('get', path, '--json'),
      shell('% >/dev/full', ['get', path]),
    ]);
    expect([piped, closed, full]).toEqual([SILENT, SILENT, failure(70, 'cannot write the output')]);
    expect(readFileSync(env.OUT).equals(bytes)).toBe(true);
    expect(JSON.parse(json.stdout)).toMatchObject({ encoding: 'base64', data: bytes.toString('base64'), version: 0 });
  });

  test('a terminal gets escapes and a last newline, and a pipe gets neither', async () => {
    const [zk, root, text] = [await rig.connect(), freshPath(), 'é\tb\n\x1b[2J\r\u009b\u202e'];
    await zk.create(`${root}/text`, text, { parents: true });
    await zk.create(`${root}/binary`, Buffer.of(0x41, 0xff, 0x9b, 0x0a, 0x5c));
    expect(await Promise.all(['/text', '/binary', ''].map((name) => inTerminal('get', root + name)))).toEqual([
      'é\tb\r\n\\u001b[2J\\u000d\\u009b\\u202e\r\n',
      'A\\xff\\x9b\\x0a\\x5c\r\n',
      '',
    ]);
    expect(await run('get', `${root}/text`)).toEqual({ ...SILENT, stdout: text });
    expect(await run('get', `${root}/none`)).toEqual(failure(66, 'there is no node'));
  });

  test('data may be empty or start with a dash, and --version is a condition', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    expect(await run('set', path, 'a', '--version', '0')).toEqual(failure(66, 'there is no node'));
    expect(await run('set', path, '--', '--help')).toEqual(SILENT);
    expect(await run('set', path, 'b', '--version', '1')).toEqual(failure(65, 'has version 0, not 1'));
    expect(await stateOf(zk, path)).toBe('--help v0');
    expect(await run('set', path, '', '--version', '0')).toEqual(SILENT);
    expect(await stateOf(zk, path)).toBe(' v1');
  });

  test('data that is too large, endless, mangled or missing is refused, and the node is left alone', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    await zk.create(path, 'kept');
    const scripts = ['% - </dev/zero', 'head -c 1048570 /dev/zero | % -', "% $'\\xff'", '% - </', '%', '% -5'];
    expect(await Promise.all(scripts.map((script) => shell(script, ['set', path])))).toEqual(
      ['too large', 'too large', 'not UTF-8', 'a directory', 'give the DATA', 'set --help'].map((text) =>
        failure(64, text),
      ),
    );
    expect(await stateOf(zk, path)).toBe('kept v0');
  });
});

describe('a write whose connection is cut', () => {
  const isWrite = ({ opcode, bytes }) =>
    [Op.setData, Op.create2, Op.delete, Op.multi].includes(opcode) && bytes.includes('/node');

  /** In a chroot where nothing but `/dir` may be written, unless it is open. `meanwhile` runs before the command is back. */
  async function cut(what, args, { exists = true, isOpen = false, meanwhile = undefined } = {}) {
    const [admin, proxy, chroot] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
    await makeTree(admin, chroot, ['dir']);
    if (!isOpen) await admin.setACL(chroot, anyone(Permission.READ));
    const zk = await rig.connect({}, chroot);
    if (exists) await zk.create('/dir/node', 'old');
    const dropped = proxy.drop(isWrite, what);
    let isCut = false;
    void dropped.then(() => {
      isCut = true;
    });
    const returned = proxy.holdFrom(({ opcode }) => isCut && opcode === Op.handshake);
    const command = begin(args[0], '/dir/node', ...args.slice(1), '--server', proxy.address + chroot);
    await returned;
    await meanwhile?.(zk);
    proxy.release();
    const { code, stderr } = await command.ended;
    expect(stderr.includes('may or may not')).toBe(code === 69);
    return `${code} ${await stateOf(zk, '/dir/node').catch((error) => error.code)}`;
  }

  test('ends with 69 if no server comes back', async () => {
    const [zk, path] = [await rig.connect(), `${freshPath()}/node`];
    const writes = [
      ['set', path, 'x'],
      ['set', path, 'x', '--version', '0'],
      ['rm', path],
    ];
    await zk.create(path, null, { parents: true });
    const runs = writes.map(async (args) => {
      const proxy = await proxyFor(rig.server.port);
      void proxy.drop(isWrite).then(() => proxy.refuse());
      return run(...args, '--server', proxy.address, '--connect-timeout', '2s');
    });
    expect(await Promise.all(runs)).toEqual(writes.map(() => failure(69, 'may or may not')));
  });

  const overwrite = (data) => (zk) => zk.setData('/dir/node', data);
  const consume = (zk) => zk.delete('/dir/node');
  const recreate = (zk) => zk.create('/dir/node', 'theirs');
  const [set, swap] = [
    ['set', 'new'],
    ['set', 'new', '--version', '0'],
  ];

  test.each([
    ['set is sent again', 'request', set, {}, '0 new v1'],
    ['set is found applied', 'reply', set, {}, '0 new v1'],
    ['set follows a write that came first', 'request', set, { meanwhile: overwrite('theirs') }, '0 new v2'],
    ['set does not undo a later write', 'reply', set, { meanwhile: overwrite('theirs') }, '69 theirs v2'],
    ['a create is sent again', 'request', set, { exists: false }, '0 new v0'],
    ['a create is found applied', 'reply', set, { exists: false }, '0 new v0'],
    ['a node that was consumed is not made again', 'reply', set, { exists: false, meanwhile: consume }, '69 NO_NODE'],
    ['--version is sent again', 'request', swap, {}, '0 new v1'],
    ['--version loses to another write', 'request', swap, { meanwhile: overwrite('theirs') }, '65 theirs v1'],
    ["--version does not claim another's equal write", 'request', swap, { meanwhile: overwrite('new') }, '69 new v1'],
    ['a receipt shows that --version won', 'reply', swap, { isOpen: true, meanwhile: overwrite('x') }, '0 x v2'],
    ['a receipt shows that it lost', 'request', swap, { isOpen: true, meanwhile: overwrite('new') }, '65 new v1'],
    ['rm is sent again', 'request', ['rm'], {}, '0 NO_NODE'],
    ['rm is found applied', 'reply', ['rm'], {}, '0 NO_NODE'],
    ['rm spares a node made since', 'reply', ['rm', '-r'], { meanwhile: recreate }, '0 theirs v0'],
    ['mkdir is found applied', 'reply', ['mkdir'], { exists: false }, '0 null v0'],
  ])('%s', async (_, what, args, options, outcome) => {
    expect(await cut(what, args, options)).toBe(outcome);
  });
});

describe('mkdir and rm', () => {
  test('mkdir makes the chroot that the other commands miss, and parents, and leaves what exists', async () => {
    const [zk, chroot] = [await rig.connect(), `${freshPath()}/app`];
    const server = ['--server', rig.server.address + chroot];
    const others = [['ls'], ['get', '/'], ['set', '/a', 'x'], ['rm', '-f', '/a'], ['watch', '/']];
    expect(await Promise.all(others.map((args) => run(...args, ...server)))).toEqual(
      others.map(() => failure(70, 'zk-baton mkdir')),
    );
    expect(await run('mkdir', '/', ...server)).toEqual(SILENT);
    await zk.create(`${chroot}/kept`, 'data');
    expect(await run('mkdir', '-p', '/a/b/', '/kept', ...server)).toEqual(SILENT);
    expect(await run('set', '/c', 'x', ...server)).toEqual(SILENT);
    expect(await linesOf('ls', '-r', ...server)).toEqual(['/a', '/a/b', '/c', '/kept']);
    expect(await stateOf(zk, `${chroot}/kept`)).toBe('data v0');
  });

  test('rm needs --recursive for a tree, and goes on after a path that fails', async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    const [tree, , leaf] = await makeTree(zk, root, ['tree', 'tree/a', 'leaf']);
    const { code, stderr } = await run('rm', tree, `${root}/none`, `${leaf}/`);
    expect([code, stderr]).toEqual([65, expect.stringMatching(/^.*give --recursive.*\n.*no node \S+none\n$/)]);
    expect(await zk.getChildren(root)).toEqual(['tree']);
    expect(await run('rm', leaf)).toEqual(failure(66, 'there is no node'));
    expect(await run('rm', '-rf', leaf, tree)).toEqual(SILENT);
    expect(await zk.getChildren(root)).toEqual([]);
  });

  test("rm refuses the root and the server's own nodes, however they are named, before it deletes anything", async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    const [canary] = await makeTree(zk, root, ['zookeeper']);
    const quota = (await zk.create('/zookeeper/quota/canary')).path;
    const rm = ([chroot, ...paths]) => run('rm', '-rf', ...paths, '--server', rig.server.address + chroot);
    const refused = [
      ['', canary, '/'],
      ['', '//'],
      [root, '/'],
      ['', '/zookeeper/'],
      ['', quota],
      ['/zookeeper', '/quota'],
    ];
    expect(await Promise.all(refused.map(rm))).toEqual(refused.map(() => failure(64, 'refusing to delete')));
    expect(await Promise.all([['', ''], ['', `${root}/..`], ['']].map(rm))).toMatchObject(Array(3).fill({ code: 64 }));
    expect([await zk.exists(canary), await zk.exists(quota)]).not.toContain(null);
    expect(await rm([root, '/zookeeper'])).toEqual(SILENT);
    expect(await zk.exists(canary)).toBeNull();
  });

  test('what an ACL forbids gives 77, and a node that may only be written can be set', async () => {
    const [zk, root] = [await rig.connect(), freshPath()];
    const [shut, inner, dropBox] = await makeTree(zk, root, ['shut', 'shut/a', 'drop-box']);
    await Promise.all([zk.setACL(shut, ONLY_BOB), zk.setACL(dropBox, anyone(Permission.WRITE | Permission.ADMIN))]);
    const forbidden = [
      ['ls', shut],
      ['get', shut],
      ['set', shut, 'x'],
      ['set', shut, 'x', '--version', '0'],
      ['mkdir', `${shut}/b`],
      ['rm', inner],
      ['watch', shut],
    ];
    expect(await Promise.all(forbidden.map((args) => run(...args)))).toEqual(forbidden.map(() => failure(77, 'ACL')));
    expect(await run('set', dropBox, 'x')).toEqual(SILENT);
    await zk.setACL(dropBox, anyone(31));
    expect(await stateOf(zk, dropBox)).toBe('x v1');
  });
});

describe('watch', () => {
  test('prints each change, says what an outage may have hidden, and ends quietly on a signal', async () => {
    const [zk, proxy, root] = [await rig.connect(), await proxyFor(rig.server.port), freshPath()];
    const [tree, node] = [begin('watch', root, '-r', '--server', proxy.address), begin('watch', root, '--json')];
    await Promise.all([tree, node].map((watch) => watch.sees(/watching \S+, which does not exist yet/)));
    await zk.create(root);
    await zk.create(`${root}/a\u202e`);
    await zk.setData(root, 'x');
    await tree.sees(/dataChanged/);
    proxy.refuse();
    proxy.cut();
    await tree.sees(new RegExp(`still trying to reconnect: .*${proxy.address}`));
    await proxy.heal();
    await tree.sees(/missed/);
    await zk.delete(`${root}/a\u202e`);
    await Promise.all([tree.sees(/deleted/), node.sees(/(childrenChanged.*){2}/s)]);
    tree.child.kill('SIGINT');
    node.child.kill('SIGTERM');
    expect(await Promise.all([tree.ended, node.ended])).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(tree.stdout.replace(/^[\d:.T-]+Z /gm, '').replaceAll(root, '')).toBe(
      'created \ncreated /a\\u202e\ndataChanged \nmissed \ndeleted /a\\u202e\n',
    );
    expect(JSON.parse(node.stdout.split('\n')[0])).toEqual({ time: expect.any(String), type: 'created', path: root });
  });

  test('ends when its pipe is closed', async () => {
    const [zk, path] = [await rig.connect(), freshPath()];
    await zk.create(path);
    const watch = begin('watch', path);
    await watch.sees(/watching/);
    watch.child.stdout.destroy();
    await until('the end', () => zk.setData(path, 'x').then(() => watch.child.exitCode !== null));
    expect(await watch.ended).toEqual({ ...SILENT, stderr: `zk-baton: watching ${path}\n` });
  });
});
