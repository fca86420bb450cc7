// The contenders' processes, seen from the outside.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { findJava } from '../src/testing/jars.js';
import type { ContenderName } from './catalog.js';

export const ROOT: string = fileURLToPath(new URL('..', import.meta.url));

const run = promisify(execFile);

const INSTALL_NODE_PEERS = 'npm ci --prefix bench/peers';
export const INSTALL: Partial<Record<ContenderName, string>> = {
  'node-zookeeper-client': INSTALL_NODE_PEERS,
  zookeeper: INSTALL_NODE_PEERS,
  curator: 'apt-get install libcurator-recipes-java default-jdk-headless',
  'go-zookeeper': 'apt-get install golang-go golang-github-samuel-go-zookeeper-dev',
};

const JARS = '/usr/share/java';
const CURATOR_JARS = ['curator-recipes', 'curator-framework', 'curator-client', 'guava'];
const DEBIAN_GOPATH = '/usr/share/gocode';
/** For any one answer. The longest scenario fits with room to spare. */
const PATIENCE_MS = 150_000;

export interface Worker {
  readonly version: string;
  readonly isNode: boolean;
  ask<Answer>(job: object): Promise<Answer>;
  stop(): Promise<void>;
}

/** Workers run as users run the library: tsc's output under plain node. tsx's transform would slow their closures. */
export async function compileWorkers(directory: string): Promise<void> {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  await run(process.execPath, [tsc, '-p', join(ROOT, 'bench'), '--outDir', directory]);
  writeFileSync(join(directory, 'package.json'), '{"type":"module"}');
}

export async function startContender(name: ContenderName, compiled: string): Promise<Worker> {
  if (name === 'curator') return startCurator();
  if (name === 'go-zookeeper') return startGo(compiled);
  return startScript(compiled, 'contender.js', [name, ROOT]);
}

export function startScript(
  compiled: string,
  script: string,
  args: string[] = [],
  flags: string[] = [],
): Promise<Worker> {
  return start(process.execPath, [...flags, join(compiled, 'bench/workers', script), ...args]);
}

async function startGo(compiled: string): Promise<Worker> {
  const program = join(compiled, 'go-worker');
  const GOPATH = [process.env.GOPATH, DEBIAN_GOPATH].filter(Boolean).join(delimiter);
  const env = { ...process.env, GOPATH, GO111MODULE: 'off', CGO_ENABLED: '0' };
  await run('go', ['build', '-o', program, join(ROOT, 'bench/workers/go-worker.go')], { env }).catch((error) => {
    throw new Error(error.code === 'ENOENT' ? 'there is no go command' : String(error.stderr).split('\n')[0]);
  });
  // The library has no releases, so only its package can say which it is.
  const version = await run('dpkg-query', ['-W', 'golang-github-samuel-go-zookeeper-dev']).then(
    ({ stdout }) => stdout.trim().split('\t')[1] ?? 'unknown',
    () => 'unknown',
  );
  return start(program, [version]);
}

async function startCurator(): Promise<Worker> {
  const jars = CURATOR_JARS.map((jar) => `${JARS}/${jar}.jar`);
  const absent = jars.find((jar) => !existsSync(jar));
  if (absent) throw new Error(`there is no ${absent}`);
  const version =
    readdirSync(JARS)
      .map((jar) => /^curator-recipes-(.+)\.jar$/.exec(jar)?.[1])
      .find(Boolean) ?? 'unknown';
  const { java, classPath } = await findJava();
  const args = ['-cp', [classPath, ...jars].join(delimiter), join(ROOT, 'bench/workers/CuratorWorker.java'), version];
  return start(java, ['-XX:-UsePerfData', ...args], (job) =>
    Object.entries(job)
      .map((field) => field.join('='))
      .join('\t'),
  );
}

/** A worker ends when its input does, so none outlives this process. */
async function start(
  program: string,
  args: string[],
  encode: (job: object) => string = JSON.stringify,
): Promise<Worker> {
  const child = spawn(program, args);
  await once(child, 'spawn');
  const closed = once(child, 'close');
  let complaints = '';
  child.stderr.on('data', (chunk) => {
    complaints = (complaints + chunk).slice(-4000);
  });
  child.stdin.on('error', () => {}); // A dead worker is reported by the read that follows.
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  async function read<Answer>(timeoutMs: number): Promise<Answer> {
    const timer = setTimeout(() => child.kill('SIGKILL'), timeoutMs);
    const { value, done } = await lines.next();
    clearTimeout(timer);
    if (done) {
      const [code, signal] = await closed;
      if (child.killed) throw new Error(`no answer within ${Math.round(timeoutMs / 1000)} s`);
      throw new Error(/^\S*(?:Error|Exception)\b.*$/m.exec(complaints)?.[0] ?? `it ended with ${code ?? signal}`);
    }
    const answer = JSON.parse(value);
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  const { version } = await read<{ version: string }>(PATIENCE_MS);
  return {
    version,
    isNode: program === process.execPath,
    ask(job) {
      child.stdin.write(`${encode(job)}\n`);
      return read(PATIENCE_MS);
    },
    async stop() {
      child.kill('SIGKILL');
      await closed;
    },
  };
}
