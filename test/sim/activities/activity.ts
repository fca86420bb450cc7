// What clients do beside taking locks. An activity runs through the faults, and must then come to rest in a right state.
import type { Caller } from '../caller.js';
import type { Stage } from '../rules/referee.js';
import type { Task } from '../workload.js';
import type { Client } from '../world.js';

/** A part of an activity that lasts until the end of the run. */
export interface Service {
  /** If this one is killed, the service is forgotten. */
  readonly client?: Client;
  /** How it differs from what it should come to, or null. */
  discrepancy(): string | null;
  close(): Promise<unknown>;
}

export interface Activity {
  /** How often it is picked, beside the others. */
  readonly weight: number;
  /** It can run in a session with small limits, and through a wipe. */
  readonly isFrugal?: boolean;
  /** Faults strike until the tasks are done. */
  start(stage: Stage, services: Service[]): Task[];
}

/** A task for each client. */
export function onEach({ world }: Stage, run: (client: Client) => Promise<unknown>): Task[] {
  return world.clients.map((client) => ({ client, done: run(client) }));
}

/** A killed client's calls never end. */
export function unlessKilled({ client }: Pick<Caller, 'client'>, call: Promise<unknown>): Promise<unknown> {
  return Promise.race([call, client.death]);
}
