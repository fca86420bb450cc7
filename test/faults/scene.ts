// Fixtures for tests that run concurrently: each takes the test's own context, which the shared ones cannot.
import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { expect, vi } from 'vitest';
import { startProxy } from '../../rig/proxy.js';
import { connect } from '../../src/index.js';
import { until } from '../../src/testing/until.js';
import { childrenOf, freshPath, quiet, track } from '../support/fixture.js';

// These tests mostly wait for a session to run out.
vi.setConfig({ maxConcurrency: 32 });

/** Longer than any test, so that no lease needs a probe. */
export const LONG_SESSION = { sessionTimeoutMs: 60_000 };

export async function clientIn(context, connectString, options = {}) {
  const zk = await connect(connectString, { ...LONG_SESSION, ...options });
  context.onTestFinished(() => zk.close());
  return zk;
}

export async function proxiedIn(context, port, options?) {
  const proxy = await startProxy(port);
  // Cleanups run last first, so the proxy is gone before `close` could wait on a link left silent.
  const zk = await clientIn(context, proxy.address, options);
  context.onTestFinished(() => proxy.stop());
  return { proxy, zk };
}

/** One lock in a tree of its own. `other` is a client that no fault touches. */
export class Scene {
  readonly root = freshPath('fault');
  readonly path = `${this.root}/jobs/lock`;
  readonly recipe;
  readonly other;

  constructor(recipe, other) {
    this.recipe = recipe;
    this.other = other;
  }

  /** Leaves room for just one more holder, and returns the grants that this took. */
  takeSparePermits() {
    return Promise.all(Array.from({ length: this.recipe.sparePermits }, () => this.acquire(this.other)));
  }

  acquire(zk, options?) {
    return track(this.recipe.open(zk, this.path).acquire(options));
  }

  acquireRival(zk = this.other) {
    return track(this.recipe.openRival(zk, this.path).acquire());
  }

  /** Every node in the tree, children before their parents. */
  async tree(path = this.root) {
    const [stat, children] = await Promise.all([this.other.exists(path), childrenOf(this.other, path)]);
    const below = await Promise.all(children.sort().map((name) => this.tree(`${path}/${name}`)));
    return stat ? [...below.flat(), { path, czxid: stat.czxid, sessionId: stat.ephemeralOwner }] : [];
  }

  async nodesOf({ sessionId }) {
    return (await this.tree()).filter((node) => node.sessionId === sessionId);
  }

  /** An orphan lasts as long as its session, so it makes this fail. */
  async untilNodes(zk, count) {
    await until(`${this.recipe.name} to have ${count} nodes at ${this.path}`, async () => {
      return (await this.nodesOf(zk)).length === count;
    });
  }

  /** `zk` has joined the queue, has set its watches, and has not been granted. */
  async untilWaiting(zk, acquire, earlierNodes = 0) {
    await quiet(zk);
    await this.untilNodes(zk, earlierNodes + this.recipe.waiterNodes);
    await quiet(zk);
    expect(acquire.state, `the ${this.recipe.name} waiter`).toBe('pending');
  }

  /** The grant is held, and stands on a node of the client's current session. */
  async expectHolder(zk, grant) {
    expect(await this.nodesOf(zk)).toContainEqual({ path: grant.path, czxid: grant.token, sessionId: zk.sessionId });
    expect(grant.held, `the ${this.recipe.name} grant is held`).toBe(true);
  }
}

/** `zk`, behind `proxy`, is the client under test. */
export async function stage(context, server, recipe, options?) {
  const other = await clientIn(context, server.address);
  return { scene: new Scene(recipe, other), other, ...(await proxiedIn(context, server.port, options)) };
}

/** Runs a script of ./children. `next` gives its messages in order, and fails if it ends first. */
export function startChild(context, script, args, nodeFlags = []) {
  const child = fork(new URL(`./children/${script}`, import.meta.url), args, {
    execArgv: ['--import', 'tsx', ...nodeFlags],
    stdio: ['pipe', 'inherit', 'inherit', 'ipc'],
  });
  context.onTestFinished(() => void child.kill('SIGKILL'));
  const messages = on(child, 'message', { close: ['disconnect'] });
  const next = async () => (await messages.next()).value?.[0] ?? expect.unreachable(`${script} ended early`);
  return { child, next, exit: once(child, 'exit') };
}
