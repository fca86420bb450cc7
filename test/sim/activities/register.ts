// A registration's node holds its latest data, comes back when it is lost, and goes when it is closed.
import { type Registration, register } from '../../../src/index.js';
import { Caller } from '../caller.js';
import type { Node } from '../model/tree.js';
import { T } from '../world.js';
import { type Activity, onEach, type Service } from './activity.js';

/** One path is shared by all clients, and is given up soon. The other is the client's own, and is kept to the end. */
export const REGISTER: Activity = {
  weight: 4,
  isFrugal: true,
  start: (stage, services) =>
    onEach(stage, async (client) => {
      const { world } = stage;
      const isShared = world.chance(0.4);
      const path = `/services/${isShared ? 'shared' : client.name}`;
      for (let lives = world.chance(0.3) ? 2 : 1; lives > 0; lives--) {
        const service = await keep(await Caller.on(stage, client, `service${lives}`), path);
        if (!service) continue;
        if (!isShared && lives === 1) services.push(service);
        // The next registration may begin while this one's node is still there.
        else if (world.chance(0.5)) client.unawaited.push(service.close());
        else await service.close();
      }
    }),
};

async function keep(caller: Caller, path: string): Promise<Service | undefined> {
  const { client, zk, who, stage } = caller;
  const { world } = stage;
  const nodeOf = (): Node | undefined => world.ensemble.truth.nodes.get(world.chroot + path);
  const controller = new AbortController();
  if (world.chance(0.3)) client.controllers.add(controller);
  const dataOf = (version: number): string => `${who} version ${version}`;
  const checkStored = (version: number): void => {
    const stored = `${nodeOf()?.data}`;
    if (caller.isUndisturbed && !(stored.startsWith(who) && stored >= dataOf(version)) && !hasAborted)
      caller.fail('register', `was told that ${path} holds version ${version}, and it holds "${stored}"`);
  };
  let hasAborted = false;
  const signal = caller.impatience(0.1, 5) ?? controller.signal;
  const registration = await caller.attempt('register', register(zk, path, dataOf(0), { signal }), 2 * T);
  client.controllers.delete(controller);
  if (!registration) return undefined;
  checkStored(0);
  zk.on('state', () => {
    if (zk.state !== 'connected' && registration.isRegistered)
      caller.fail('register', 'is registered with no connection');
  });

  let latest = 0;
  const updates: Promise<unknown>[] = [];
  for (let version = 1, last = world.random.int(4); version <= last; version++) {
    if (world.chance(0.6)) await caller.pause(15);
    // An update that is taken back may have stood in for earlier ones, so those are awaited first.
    const impatience = caller.impatience(0.15, 3);
    if (impatience) await Promise.all(updates);
    hasAborted ||= impatience !== undefined;
    const update = registration.update(dataOf(version), { signal: impatience }).then(() => {
      latest = Math.max(latest, version);
      checkStored(version);
    });
    updates.push(caller.attempt('the update', update, 2 * T));
    if (impatience || world.chance(0.6)) await updates.at(-1);
  }
  await Promise.all(updates);
  return {
    client,
    close: () => close(caller, registration, () => `${nodeOf()?.data}`.startsWith(who)),
    discrepancy(): string | null {
      const node = nodeOf();
      if (client.isClosed(zk)) return null;
      if (node?.owner?.id !== zk.sessionId || `${node.data}` !== dataOf(latest))
        return `${path} should hold "${dataOf(latest)}" for session ${zk.sessionId}, and holds "${node?.data}" for ${node?.owner?.id}`;
      if (!registration.isRegistered) return `${path} is there, and is not said to be`;
      return registration.error ? `${path} is there, and has the error ${registration.error}` : null;
    },
  };
}

async function close(caller: Caller, registration: Registration, isStillThere: () => boolean): Promise<void> {
  const hasClosed = await caller.attempt(
    'the close of a registration',
    registration.close().then(() => true),
  );
  // The next registration of the path may have taken the node over.
  if (hasClosed && caller.isUndisturbed && caller.who.endsWith('1') && isStillThere())
    caller.fail('register', `has closed ${registration.path}, which is still there`);
}
