import type { Activity } from './activity.js';
import { BARRIER, DOUBLE_BARRIER } from './barriers.js';
import { MIRROR } from './mirror.js';
import { ONLOOKERS } from './onlookers.js';
import { REGISTER } from './register.js';
import { SHARDS } from './shards.js';
import { COUNTER, STATE } from './state.js';
import { WORK_QUEUE } from './work-queue.js';

export const ACTIVITIES: Record<string, Activity> = {
  register: REGISTER,
  mirror: MIRROR,
  onlookers: ONLOOKERS,
  state: STATE,
  counter: COUNTER,
  barrier: BARRIER,
  'double-barrier': DOUBLE_BARRIER,
  'work-queue': WORK_QUEUE,
  shards: SHARDS,
};

export const ACTIVITY_DECK = Object.entries(ACTIVITIES).flatMap(([name, { weight }]) =>
  Array<string>(weight).fill(name),
);
