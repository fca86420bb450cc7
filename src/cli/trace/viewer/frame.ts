// The chosen frame: what it is, its links, its bytes and its fields.
import type { PageField, Step } from '../page/data.js';
import { byId, element } from './dom.js';
import { formatMs, stepOf, trace } from './trace.js';

const MAX_LINKS = 20;
const COLOURS = 5;

export class FramePanel {
  readonly #panel = byId('frame');
  readonly #explanation = byId('explanation');
  readonly #follow: (stepId: number) => void;
  #rows: HTMLElement[] = [];

  constructor(follow: (stepId: number) => void) {
    this.#follow = follow;
  }

  show(step: Step | undefined): void {
    this.#explanation.textContent = step?.fields.length ? 'Point at a field or a byte to have it explained.' : '';
    this.#rows = [];
    if (!step) {
      this.#panel.replaceChildren(element('p', '', 'There are no frames to show.'));
      return;
    }
    const [hex, text, list] = [element('div', 'hex'), element('div', 'text'), element('div', 'fields')];
    let offset = 0;
    for (const [index, field] of step.fields.entries()) {
      const bytes = field[2].match(/../g) ?? [];
      const colour = `field colour-${index % COLOURS}`;
      const digits = element('span', colour, ...bytes.map((byte) => element('i', '', byte)));
      const letters = element('span', colour, ...bytes.map((byte) => element('i', '', letterOf(byte))));
      const row = element('button', colour, element('b', 'name', field[0]), element('span', '', field[1]));
      this.#connect(field, offset, [row, digits, letters]);
      // After bytes that were left out, the page no longer knows where in the frame it is.
      offset += field[2].endsWith('…') ? Number.NaN : bytes.length;
      hex.append(digits);
      text.append(letters);
      list.append(row);
      this.#rows.push(row);
    }
    text.ariaHidden = 'true';
    const route =
      step.kind === 'note' ? step.from : `${step.from} → ${step.to}${step.isLost ? ', lost on the way' : ''}`;
    this.#panel.replaceChildren(
      element('h2', step.kind, step.name, element('small', '', route)),
      element('p', '', trace.texts[step.about] ?? ''),
      this.#links(step),
      element('div', 'bytes', hex, text),
      list,
    );
  }

  /** Moves the focus through the fields, and round at either end. */
  moveFocus(by: 1 | -1): void {
    const at = this.#rows.indexOf(document.activeElement as HTMLElement);
    this.#rows.at(at === -1 && by === -1 ? -1 : (at + by) % this.#rows.length)?.focus();
  }

  #connect([name, , hex, about]: PageField, offset: number, parts: HTMLElement[]): void {
    const point = ({ currentTarget }: Event): void => {
      for (const marked of this.#panel.querySelectorAll('.marked')) marked.classList.remove('marked');
      for (const part of parts) part.classList.add('marked');
      const [row, digits] = parts;
      reveal(currentTarget === row ? digits?.firstElementChild : row);
      const size = hex.length / 2;
      const range = size === 1 ? `byte ${offset}` : `bytes ${offset} to ${offset + size - 1}`;
      const place = element('small', '', Number.isNaN(offset) || hex.endsWith('…') ? '' : range);
      this.#explanation.replaceChildren(element('b', '', name), place, element('br', ''), trace.texts[about] ?? '');
    };
    // Not pointerenter, which also fires when the keyboard scrolls a field under a resting pointer.
    for (const part of parts)
      for (const type of ['pointermove', 'pointerdown', 'focus']) part.addEventListener(type, point);
  }

  #links({ links, atMs }: Step): HTMLElement {
    const buttons = links.slice(0, MAX_LINKS).map(([label, id]) => {
      const gapMs = stepOf(id).atMs - atMs;
      const button = element('button', '', `${label}, ${formatMs(Math.abs(gapMs))} ${gapMs < 0 ? 'earlier' : 'later'}`);
      button.addEventListener('click', () => this.#follow(id));
      return button;
    });
    return element('div', 'links', ...buttons, links.length > MAX_LINKS ? `and ${links.length - MAX_LINKS} more` : '');
  }
}

/** Scrolls only the list that holds it. With scrollIntoView the panel would move under the pointer. */
function reveal(part: Element | null | undefined): void {
  const list = part?.closest('.bytes, .fields');
  if (!part || !list) return;
  const [inner, outer] = [part.getBoundingClientRect(), list.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) list.scrollTop += inner.top - outer.top;
}

function letterOf(byte: string): string {
  const code = Number.parseInt(byte, 16);
  return code >= 0x20 && code < 0x7f ? String.fromCharCode(code) : '·';
}
