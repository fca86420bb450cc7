// A loop that never yields stops virtual time too, so only another thread can name its seed.
import { Worker } from 'node:worker_threads';

/** Of CPU time, so that a busy machine does not pass for a hang. */
const PATIENCE_S = 20;

const SOURCE = `
  const { workerData: state } = require('node:worker_threads');
  for (let since = process.cpuUsage(); process.cpuUsage(since).user < ${PATIENCE_S}e6; ) {
    const runs = Atomics.load(state, 0);
    Atomics.wait(state, 2, 0, 1000);
    if (Atomics.load(state, 0) !== runs) since = process.cpuUsage();
  }
  require('node:fs').writeSync(1, 'FAILED at seed ' + (state[1] >>> 0) + '\\n  endless: a callback has not returned for ${PATIENCE_S} s\\n');
  process.kill(process.pid);
`;

/** Returns the function to call at the start of each run. */
export function startWatchdog(): (seed: number) => void {
  const state = new Int32Array(new SharedArrayBuffer(12));
  new Worker(SOURCE, { eval: true, workerData: state, execArgv: [] }).unref();
  return (seed) => {
    Atomics.add(state, 0, 1);
    Atomics.store(state, 1, seed);
  };
}
