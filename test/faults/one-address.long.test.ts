// Three ways to one server stand for three servers. The one that a holder uses goes dark.
import { describe, expect, test } from 'vitest';
import { Op, startProxy } from '../../rig/proxy.js';
import { connectOn } from '../../src/client/connect.js';
import { nodeHost } from '../../src/client/session/node-host.js';
import { Lock } from '../../src/index.js';
import { LOOPBACK } from '../../src/testing/ports.js';
import { until } from '../../src/testing/until.js';
import { freshPath, useServer } from '../support/fixture.js';

const rig = useServer();
const ADDRESSES = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];

/** `route` says which way a connection to an address takes. Returns the ways that were dialled. */
async function holdThroughDarkness(context, addresses, route) {
  const ways = await Promise.all(ADDRESSES.map(() => startProxy(rig.server.port)));
  context.onTestFinished(() => Promise.all(ways.map((way) => way.stop())).then(() => {}));
  const dialled = [];
  const host = {
    ...nodeHost,
    resolve: (_name, done) => void setImmediate(done, null, addresses),
    dial(endpoint, address, tls, listener) {
      dialled.push(route(address, dialled.length));
      return nodeHost.dial({ ...endpoint, port: ways[dialled.at(-1)].port }, LOOPBACK, tls, listener);
    },
  };
  const zk = await connectOn(host, 'zk.test:2181', { sessionTimeoutMs: 10_000 });
  context.onTestFinished(() => zk.close());
  const grant = await new Lock(zk, freshPath()).acquire();
  const dark = ways[dialled[0]];
  const probes = (way) => way.frames.filter(({ direction, opcode }) => direction === 'toClient' && opcode === Op.multi);
  // By then the lease is as short as it gets.
  await until('the lease to be renewed by probes', () => probes(dark).length >= 4);
  dark.silence();
  await until('a probe by another way', () => ways.some((way) => way !== dark && probes(way).length > 0));
  expect(grant.held).toBe(true);
  return dialled;
}

describe.concurrent('a lock is kept', () => {
  test.for([1, 2, 3])('behind one name, whose dark address is not tried again first (%i)', async (_, context) => {
    const dialled = await holdThroughDarkness(context, ADDRESSES, (address) => ADDRESSES.indexOf(address));
    expect(dialled[1]).not.toBe(dialled[0]);
  });

  test.for([1, 2, 3])('behind a balancer that reaches a live server at try %i', async (tries, context) => {
    const dialled = await holdThroughDarkness(context, [LOOPBACK], (_, count) => (count < tries ? 0 : 1));
    expect(dialled.slice(0, tries + 1)).toEqual([...Array(tries).fill(0), 1]);
  });
});
