// What it costs to have a write happen exactly once.
import { Meter, type Timing } from '../../src/cli/bench/timing.js';
import type { ZooKeeper } from '../../src/index.js';
import { DATA_BYTES } from '../catalog.js';

const DATA = Buffer.alloc(DATA_BYTES, 'x');

/** Each task sets a node of its own. It names the version, so a write that was skipped or doubled fails the next. */
export async function commitsOn(
  zk: ZooKeeper,
  { directory, tasks }: { directory: string; tasks: number },
  call: 'commit' | 'multi',
): Promise<(timing: Timing) => Promise<number>> {
  const nodes = Array.from({ length: tasks }, (_, task) => ({ path: `${directory}/${task}`, version: 0 }));
  await Promise.all(nodes.map(({ path }) => zk.create(path, DATA)));
  return async (timing) => {
    const meter = new Meter(timing);
    await Promise.all(
      nodes.map(async (node) => {
        while (meter.perSecond === undefined) {
          await zk[call]([{ op: 'setData', path: node.path, data: DATA, version: node.version++ }]);
          meter.count();
        }
      }),
    );
    return meter.perSecond as number;
  };
}
