import type { PageData, Step } from '../page/data.js';
import { byId } from './dom.js';

export const trace: PageData = JSON.parse(byId('data').textContent ?? '');

export const stepOf = (id: number): Step => trace.steps[id] as Step;

export function formatMs(ms: number): string {
  return ms < 1000 ? `${ms.toFixed(1)} ms` : `${(ms / 1000).toFixed(3)} s`;
}
