import { expect } from 'vitest';
import { isWork, nth } from '../support/fixture.js';

/**
 * Runs `scene` again and again: with its first request lost, then with that request's reply lost, then the second's,
 * and so on until a run has no such request. Each run has a new client, so that first uses are cut too.
 */
export async function withEachRequestCut(rig, scene) {
  for (let skipped = 0; ; skipped++) {
    const wereCut = await Promise.all(
      ['request', 'reply'].map(async (what) => {
        const { zk, proxy } = await rig.connectProxied();
        let wasCut = false;
        void proxy.drop(nth(skipped, isWork), what).then(() => {
          wasCut = true;
        });
        await scene(zk).catch((cause) => {
          throw new Error(`with the ${what} of request ${skipped} lost: ${cause.message}`, { cause });
        });
        proxy.disarm();
        await zk.close();
        return wasCut;
      }),
    );
    if (wereCut.includes(true)) continue;
    expect(skipped, 'the number of requests that were cut').toBeGreaterThan(1);
    return;
  }
}

/** The client's process dies, as far as the server can tell, and its session then runs out. */
export async function crash({ proxy }) {
  proxy.silence();
  await proxy.expireSession();
  proxy.refuse();
}
