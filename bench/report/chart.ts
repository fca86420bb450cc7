// The published chart: handoffs on one server, against the depth of the queue.
import { type Colour, depthChart } from '../../src/cli/bench/chart.js';
import { type ContenderName, LABELS, SETTINGS } from '../catalog.js';
import { figureIn, type Result } from '../results.js';
import { comparisonsIn } from './cells.js';

const COLOURS = {
  'zk-baton': 'blue',
  'node-zookeeper-client': 'orange',
  zookeeper: 'green',
  curator: 'purple',
  'go-zookeeper': 'yellow',
  floor: 'grey',
} satisfies Partial<Record<ContenderName, Colour>>;

export function toChart(results: Result[]): string {
  const queues = comparisonsIn(results, 'disk').flatMap((result) =>
    result.workload.startsWith('handoff-') && result.load.kind === 'handoff' ? [{ result, ...result.load }] : [],
  );
  const lines = (Object.keys(COLOURS) as (keyof typeof COLOURS)[]).map((contender) => ({
    label: LABELS[contender],
    colour: COLOURS[contender],
    isDashed: contender === 'floor',
    points: queues.flatMap(({ result, waiters }) => {
      const ms = figureIn(result, contender);
      return ms === undefined ? [] : [{ waiters, ms }];
    }),
  }));
  const holds = queues.map(({ holdMs }) => holdMs).join(', ');
  return depthChart(
    `On ${SETTINGS.disk.phrase}, over 8 sessions. From left to right, each holds for ${holds} ms`,
    lines,
  );
}
