// One server serves any number of stages. Each stage gets its own program, proxy and node.
import { startServer } from '../../rig/server.js';
import { connect } from '../../src/index.js';
import { reservePort } from '../../src/testing/ports.js';
import { type Launch, Program } from './program.js';
import { report } from './report.js';
import type { Stage } from './stages.js';
import { PATIENCE_MS, StageFailure, TIMEOUT_MS, Trial } from './trial.js';
import { Wire } from './wire.js';

export interface CheckOptions extends Launch {
  readonly patienceMs?: number;
  readonly signal?: AbortSignal;
}

export interface Checker {
  /** Resolves to the report of a failure, or to undefined if the program passes. */
  check(stage: Stage, options: CheckOptions): Promise<string | undefined>;
  stop(): Promise<void>;
}

export async function startChecker(): Promise<Checker> {
  const server = await startServer({ config: [`maxSessionTimeout=${TIMEOUT_MS.granted}`] });
  const zk = await connect(server.address);

  async function check(stage: Stage, options: CheckOptions): Promise<string | undefined> {
    const { path } = await zk.create('/course-', null, { sequential: true });
    const wire = new Wire(await reservePort(), server.port);
    await wire.heal();
    const program = new Program(options);
    const trial = new Trial(program, wire, zk, path, options.patienceMs ?? PATIENCE_MS, options.signal);
    try {
      await trial.connect();
      await stage.run(trial);
      return undefined;
    } catch (error) {
      if (!(error instanceof StageFailure)) throw error;
      return report(stage, error.message, trial, await zk.getChildren(path).catch(() => []));
    } finally {
      await program.stop();
      await wire.stop();
    }
  }

  return { check, stop: () => zk.close().finally(() => server.stop()) };
}
