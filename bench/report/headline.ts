// The README's few figures, all from one server with its log on a disk.
import { LABELS, SETTINGS } from '../catalog.js';
import { bestPeerIn, type Comparison, type Result, ratioIn } from '../results.js';
import { comparisonsIn, formatFigure, formatHold, formatRatio, titleOf } from './cells.js';
import { table } from './markdown.js';
import { formatTail } from './tables.js';

export function toHeadline(results: Result[]): string {
  function need(workload: string): Comparison {
    const result = comparisonsIn(results, 'disk').find((one) => one.workload === workload);
    if (result && ratioIn(result, bestPeerIn(result))) return result;
    throw new Error(`the headline needs ${workload} on a disk, with zk-baton and a peer`);
  }
  function beside(result: Comparison): string[] {
    const peer = bestPeerIn(result);
    return [
      formatFigure(result, 'zk-baton'),
      `${formatFigure(result, peer)}, ${peer && LABELS[peer]}`,
      formatRatio(ratioIn(result, peer)),
    ];
  }
  const [held, unheld, alone] = [need('handoff-100'), need('no-hold'), need('cycles-alone')];
  const handoffs = [held, unheld].map((result) => [
    result === held ? `Each holds for ${formatHold(result)}` : 'No hold',
    ...beside(result),
    formatFigure(result, 'floor'),
    formatTail(result, 'zk-baton'),
  ]);
  const rates = ['cycles-alone', 'cycles-sessions', 'new-alone', 'new-tasks'].map(need);
  const goYear = /git(\d{4})/.exec(held.versions['go-zookeeper'] ?? '')?.[1];
  const others = ['`Lock`', 'Best other client', 'Ratio (95% interval)'];
  const lingering = formatFigure(alone, 'linger');
  return [
    `These figures are for the strict lock with all its safety checks, on ${SETTINGS.disk.phrase}, over loopback
and ${held.environment.cores} cores. A handoff lasts from \`release()\` until the next holder runs, and the floor is the least that the server allows.`,
    ...table(['Median handoff, 100 waiters', ...others, 'Floor', "`Lock`'s p99"], handoffs),
    ...table(
      ['Turns a second', ...others],
      rates.map((result) => [titleOf(result), ...beside(result)]),
    ),
    `The other clients are node-zookeeper-client, the native zookeeper, Curator and go-zookeeper.${
      goYear ? ` The last is Debian's\nsnapshot from ${goYear}, and a newer one may be quicker.` : ''
    } [Benchmarks](docs/benchmarks.md) has the method and three servers.`,
    '![Median handoff against queue depth, for each client and the floor](docs/handoff.svg)',
    ...(lingering
      ? [
          `A lock with \`linger\` gives up strict order and grants most turns from memory, so it stands apart: ${lingering} turns a second\nalone.`,
        ]
      : []),
  ].join('\n\n');
}
