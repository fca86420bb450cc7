// The sequence diagram. Only the rows in view exist, so a long trace is as quick as a short one.
import type { PageScene } from '../page/data.js';
import { byId, element } from './dom.js';
import { formatMs, stepOf } from './trace.js';

/** In pixels. The style sheet gets them as variables. */
const ROW = 36;
const GUTTER = 68;
const MIN_LANE = 60;
const SPARE_ROWS = 10;

export class Diagram {
  readonly #view = byId('diagram');
  readonly #rows = byId('rows');
  readonly #heads = byId('lanes');
  #lanes: string[] = [];
  #laneWidth = MIN_LANE;
  #stepIds: readonly number[] = [];
  #startMs = 0;
  #chosen: number | undefined;

  constructor(choose: (stepId: number) => void) {
    this.#view.addEventListener('scroll', () => this.#draw());
    new ResizeObserver(() => this.#draw()).observe(this.#view);
    this.#rows.addEventListener('click', ({ clientY }) => {
      const id = this.#stepIds[Math.floor((clientY - this.#rows.getBoundingClientRect().top) / ROW)];
      if (id !== undefined) choose(id);
    });
  }

  show({ lanes, stepIds: [first] }: PageScene, stepIds: readonly number[]): void {
    this.#lanes = lanes.map(({ name }) => name);
    this.#stepIds = stepIds;
    this.#startMs = first === undefined ? 0 : stepOf(first).atMs;
    const heads = lanes.map(({ name, detail }) => {
      const head = element('div', 'lane', element('b', '', name), element('small', '', detail));
      head.title = `${name}: ${detail}`;
      return head;
    });
    this.#heads.replaceChildren(...heads);
    this.#view.scrollTo(0, 0);
    this.mark(undefined);
  }

  /** Marks a step and those linked to it, and brings it into view. */
  mark(stepId: number | undefined): void {
    this.#chosen = stepId;
    this.#draw();
    if (stepId === undefined) return;
    const view = this.#view;
    const top = this.#stepIds.indexOf(stepId) * ROW;
    const height = view.clientHeight - this.#heads.offsetHeight;
    view.scrollTop = Math.min(top - ROW, Math.max(view.scrollTop, top + 2 * ROW - height));
    const { from, to } = stepOf(stepId);
    const right = Math.max(this.#centreOf(from), this.#centreOf(to)) + this.#laneWidth / 2;
    view.scrollLeft = Math.min(right - this.#laneWidth - GUTTER, Math.max(view.scrollLeft, right - view.clientWidth));
    view.setAttribute('aria-activedescendant', `step-${stepId}`);
    this.#draw();
  }

  #centreOf(lane: string): number {
    return GUTTER + (this.#lanes.indexOf(lane) + 0.5) * this.#laneWidth;
  }

  #draw(): void {
    const view = this.#view;
    this.#laneWidth = Math.max(MIN_LANE, Math.floor((view.clientWidth - GUTTER) / (this.#lanes.length || 1)));
    const width = GUTTER + this.#lanes.length * this.#laneWidth;
    const sizes = { row: ROW, gutter: GUTTER, lane: this.#laneWidth, width, height: this.#stepIds.length * ROW };
    for (const [name, size] of Object.entries(sizes)) view.style.setProperty(`--${name}`, `${size}px`);
    const first = Math.max(0, Math.floor(view.scrollTop / ROW) - SPARE_ROWS);
    const inView = this.#stepIds.slice(first, first + Math.ceil(view.clientHeight / ROW) + 2 * SPARE_ROWS);
    const linked = new Set(this.#chosen === undefined ? [] : stepOf(this.#chosen).links.map(([, id]) => id));
    this.#rows.replaceChildren(...inView.map((id, index) => this.#row(id, first + index, linked.has(id))));
  }

  #row(id: number, index: number, isLinked: boolean): HTMLElement {
    const step = stepOf(id);
    const [from, to] = [this.#centreOf(step.from), this.#centreOf(step.to)];
    const arrow = element('div', from < to ? 'arrow rightwards' : 'arrow leftwards');
    arrow.style.left = `${Math.min(from, to)}px`;
    arrow.style.width = `${Math.abs(to - from)}px`;
    const name = step.kind === 'note' ? `${step.from} ${step.name}` : step.name;
    const label = element('span', '', element('b', '', name), ` ${step.gist}${step.isLost ? ' (lost)' : ''}`);
    // The spacer gives way, so a label that is too long for its place moves left and stays whole.
    const spacer = element('i', '');
    const { scrollLeft, clientWidth } = this.#view;
    const indent = step.kind === 'note' ? -24 : 10;
    spacer.style.flexBasis = `${Math.max(0, Math.min(from, to) + indent - GUTTER - scrollLeft)}px`;
    const line = element('div', 'line', element('time', '', formatMs(step.atMs - this.#startMs)), spacer, label);
    line.style.width = `${clientWidth}px`;
    const row = element('div', `row ${step.kind}`, arrow, line);
    const marks = { linked: isLinked, heartbeat: step.isHeartbeat, failure: step.isFailure, lost: step.isLost };
    for (const [mark, isOn] of Object.entries(marks)) row.classList.toggle(mark, isOn === true);
    row.style.top = `${index * ROW}px`;
    return Object.assign(row, { id: `step-${id}`, role: 'option', ariaSelected: String(id === this.#chosen) });
  }
}
