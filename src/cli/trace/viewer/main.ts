// The page's script starts here. It keeps which scene and step are chosen, and hands them to the three views.
import type { PageScene } from '../page/data.js';
import { Diagram } from './diagram.js';
import { byId } from './dom.js';
import { FramePanel } from './frame.js';
import { drawQueues } from './queues.js';
import { stepOf, trace } from './trace.js';

const menu = byId<HTMLSelectElement>('scene');
const heartbeats = byId<HTMLInputElement>('heartbeats');
const diagram = new Diagram(choose);
const panel = new FramePanel(follow);
let scene: PageScene;
let visible: number[] = [];
let chosen: number | undefined;

function choose(stepId: number | undefined): void {
  chosen = stepId;
  diagram.mark(stepId);
  panel.show(stepId === undefined ? undefined : stepOf(stepId));
  drawQueues(scene, stepId);
}

/** Folds or unfolds the heartbeats, and chooses the nearest step that is left. */
function layOut(near = -1): void {
  visible = scene.stepIds.filter((id) => heartbeats.checked || !stepOf(id).isHeartbeat);
  diagram.show(scene, visible);
  choose(visible.find((id) => id >= near) ?? visible.at(-1));
}

function openScene(index: number): void {
  scene = trace.scenes[index] as PageScene;
  menu.selectedIndex = index;
  byId<HTMLButtonElement>('previous').disabled = index === 0;
  byId<HTMLButtonElement>('next').disabled = index === trace.scenes.length - 1;
  byId('story').textContent = scene.story ?? '';
  const count = scene.stepIds.filter((id) => stepOf(id).isHeartbeat).length;
  byId('heartbeat-count').textContent = `Show heartbeats (${count.toLocaleString('en')})`;
  heartbeats.checked = scene.showsHeartbeats === true;
  layOut();
}

/** Goes to a linked step, even if it is folded away or in another scene. */
function follow(stepId: number): void {
  const index = trace.scenes.findIndex(({ stepIds }) => stepIds.includes(stepId));
  if (index === -1) return;
  if (trace.scenes[index] !== scene) openScene(index);
  if (visible.includes(stepId)) choose(stepId);
  else {
    heartbeats.checked = true;
    layOut(stepId);
  }
  byId('diagram').focus();
}

function move(by: number): void {
  const at = visible.indexOf(chosen ?? -1) + by;
  choose(visible[Math.max(0, Math.min(visible.length - 1, at))]);
  byId('diagram').focus();
}

const KEYS: Record<string, () => void> = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(10),
  PageUp: () => move(-10),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowRight: () => panel.moveFocus(1),
  ArrowLeft: () => panel.moveFocus(-1),
  Enter: () => document.querySelector<HTMLElement>('.links button')?.click(),
};

document.addEventListener('keydown', (event) => {
  const { key, target } = event;
  const isTaken = target === menu || (key === 'Enter' && target instanceof HTMLButtonElement);
  if (isTaken || !KEYS[key] || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[key]();
});
heartbeats.addEventListener('change', () => layOut(chosen));
menu.addEventListener('change', () => openScene(menu.selectedIndex));
byId('previous').addEventListener('click', () => openScene(menu.selectedIndex - 1));
byId('next').addEventListener('click', () => openScene(menu.selectedIndex + 1));

document.title = trace.title;
byId('title').textContent = trace.title;
byId('left-out').textContent = trace.leftOut ?? '';
byId('scenes').hidden = trace.scenes.length === 1;
menu.append(...trace.scenes.map(({ title }, index) => new Option(`${index + 1}. ${title}`)));
openScene(0);
