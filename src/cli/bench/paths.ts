// A lock for each order or user: many paths under one parent, which nobody else wants.
import type { Client } from './client.js';
import { Meter, type Timing } from './timing.js';

export interface PathsPlan {
  directory: string;
  tasks: number;
  /**
   * A letter for each turn, used over and over: `n` takes a new path, `t` one that is used three times in all, and
   * `l` one of a few that are used for ever.
   */
  pattern: string;
}

const LONG_LIVED = 4;

/** The paths of one task. Each task begins at another place in the pattern. */
export function* pathsOf({ directory, pattern }: PathsPlan, task: number): Generator<string, never> {
  for (let turn = 0, thrice = 0; ; turn++) {
    const kind = pattern[(task + turn) % pattern.length];
    const number = kind === 'n' ? turn : kind === 't' ? Math.floor(thrice++ / 3) : turn % LONG_LIVED;
    yield `${directory}/${task}-${kind}${number}`;
  }
}

/** Returns a function that measures turns a second, of all tasks together. Each call goes on where the last stopped. */
export function turnsOnPaths(client: Client, plan: PathsPlan): (timing: Timing) => Promise<number> {
  const tasks = Array.from({ length: plan.tasks }, (_, task) => pathsOf(plan, task));
  return async (timing) => {
    const meter = new Meter(timing);
    await Promise.all(
      tasks.map(async (paths) => {
        while (meter.perSecond === undefined) {
          const held = await client.mutex(paths.next().value).acquire();
          meter.count();
          await held.release();
        }
      }),
    );
    return meter.perSecond as number;
  };
}
