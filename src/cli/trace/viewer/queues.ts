// Each lock's queue as it stood after a step, by replaying the changes up to there.
import type { PageScene, Place } from '../page/data.js';
import { byId, element } from './dom.js';
import { stepOf } from './trace.js';

const MAX_QUEUES = 8;
const MAX_PLACES = 12;

type Queue = Map<string, Place>;

export function drawQueues(scene: PageScene, stepId: number | undefined): void {
  const ofScene = new Set(scene.stepIds.flatMap((id) => stepOf(id).changes?.map(({ queue }) => queue) ?? []));
  const changes = stepId === undefined ? [] : (stepOf(stepId).changes ?? []);
  const shown = [...replay(stepId ?? -1)]
    .filter(([name, queue]) => ofScene.has(name) && (queue.size > 0 || changes.some((change) => change.queue === name)))
    .reverse();
  const changed = new Set(changes.map(({ node }) => node));
  const panel = byId('queues');
  panel.hidden = ofScene.size === 0;
  panel.replaceChildren(
    element('h3', '', 'Lock queues after this frame'),
    ...shown.slice(0, MAX_QUEUES).map(([name, queue]) => drawQueue(name, queue, changed)),
    shown.length === 0 ? 'Nobody is known to be in a queue.' : more(shown.length - MAX_QUEUES),
  );
}

/** The queue that changed last comes last. */
function replay(lastId: number): Map<string, Queue> {
  const queues = new Map<string, Queue>();
  for (let id = 0; id <= lastId; id++) {
    for (const { queue: name, node, place } of stepOf(id).changes ?? []) {
      const queue: Queue = queues.get(name) ?? new Map();
      if (place) queue.set(node, place);
      else queue.delete(node);
      queues.delete(name);
      queues.set(name, queue);
    }
  }
  return queues;
}

function drawQueue(name: string, queue: Queue, changed: Set<string>): HTMLElement {
  const inOrder = [...queue].sort(([, a], [, b]) => a.sequence - b.sequence).slice(0, MAX_PLACES);
  const places = inOrder.map(([node, { sequence, role, owner }], index) => {
    const isFront = inOrder.slice(0, index).every(([, ahead]) => role !== 'exclusive' && ahead.role === role);
    const state =
      role === 'lease' ? 'lease' : `${role === 'reader' ? 'reader, ' : ''}${isFront ? 'in front' : 'waits'}`;
    const who = element('b', '', owner ?? 'not traced');
    const item = element('li', isFront ? 'front' : '', who, element('small', '', `node ${sequence}, ${state}`));
    item.classList.toggle('changed', changed.has(node));
    item.title = node;
    return item;
  });
  const rest = queue.size === 0 ? 'empty' : more(queue.size - MAX_PLACES);
  return element('div', 'queue', element('code', '', name), element('ol', '', ...places), rest);
}

function more(count: number): string {
  return count > 0 ? `and ${count} more` : '';
}
