// Real Curator, kazoo and go-zookeeper processes. Each takes `<connect string> <lock path> <workshop> <name>`, says
// "ready", and then answers one line for each command, such as "try mutex" or "work semaphore 3".
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { buildFirstRelease } from '../../rig/first-release.js';
import { findJava } from '../../src/testing/jars.js';
import { makeScratch } from '../../src/testing/scratch.js';

const run = promisify(execFile);
const beside = (file) => fileURLToPath(new URL(file, import.meta.url));
const CURATOR_JARS = ['curator-client', 'curator-framework', 'curator-recipes', 'guava'];

function missing(what, packages, cause?) {
  return new Error(`${what} is missing. Install it with: sudo apt-get install ${packages}`, { cause });
}

/** Compiles the Curator peer into `classes`, and returns the command that starts it. */
export async function curatorCommand(classes, jarDirectory = '/usr/share/java') {
  const jars = CURATOR_JARS.map((name) => join(jarDirectory, `${name}.jar`));
  const absent = jars.find((jar) => !existsSync(jar));
  if (absent) throw missing(absent, 'libcurator-recipes-java libguava-java');
  const { java, classPath: zookeeper } = await findJava();
  const classPath = [classes, ...jars, zookeeper].join(delimiter);
  const javac = ['-proc:none', '-cp', classPath, '-d', classes, beside('CuratorPeer.java')];
  await run(`${java}c`, javac).catch((cause) => {
    throw cause.code === 'ENOENT' ? missing('javac', 'default-jdk-headless', cause) : cause;
  });
  return [java, '-Xmx128m', '-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC', '-XX:-UsePerfData'].concat([
    '-cp',
    classPath,
    'CuratorPeer',
  ]);
}

/** Debian's package is visible only to the system's interpreter. */
export async function kazooCommand(python = '/usr/bin/python3') {
  await run(python, ['-c', 'import kazoo.client']).catch((cause) => {
    throw missing(`kazoo for ${python}`, 'python3-kazoo', cause);
  });
  return [python, beside('kazoo_peer.py')];
}

/** Compiles the Go peer into `directory`, against Debian's copy of the library and without the network. */
export async function goCommand(directory, goPath = '/usr/share/gocode') {
  const packages = 'golang-go golang-github-samuel-go-zookeeper-dev';
  if (!existsSync(join(goPath, 'src/github.com/samuel/go-zookeeper'))) throw missing('go-zookeeper', packages);
  const program = join(directory, 'go-peer');
  const env = { ...process.env, GO111MODULE: 'off', GOPATH: goPath, CGO_ENABLED: '0' };
  await run('go', ['build', '-o', program, beside('go_peer.go')], { env }).catch((cause) => {
    throw cause.code === 'ENOENT' ? missing('go', packages, cause) : cause;
  });
  return [program];
}

/** The first release, in this process but with its own modules and sessions. Without git's history the file fails. */
export function useFirstRelease() {
  const built = makeScratch();
  const first = {
    library: undefined,
    async connect({ server }) {
      const zk = await first.library.connect(server.address);
      onTestFinished(() => zk.close());
      return zk;
    },
  };
  beforeAll(async () => {
    first.library = createRequire(import.meta.url)(await buildFirstRelease(built.path));
  });
  afterAll(() => built.remove());
  return first;
}

/** A connected peer, which is killed when the test ends. */
export async function startPeer([program, ...args], address, workshop, name) {
  const child = spawn(program, [...args, address, workshop.lockPath, workshop.directory, name]);
  const exited = once(child, 'exit');
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  const stderr = text(child.stderr);
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const answer = async () => {
    const { done, value } = await lines.next();
    if (done) throw new Error(`${name} ended: ${await stderr}`);
    return value;
  };
  const ask = (command) => {
    child.stdin.write(`${command}\n`);
    return answer();
  };
  const greeting = await answer();
  if (greeting !== 'ready') throw new Error(`${name} said: ${greeting}`);
  return { ask, work: async (recipe) => Number(await ask(`work ${recipe}`)) };
}
