import { escapeText } from '../../terminal.js';
import type { Field } from '../fields.js';
import { formatValue } from '../format.js';
import type { PageData, PageField, Step } from './data.js';
import { Queues } from './queues.js';

const MAX_FIELDS = 200;
const MAX_FIELD_BYTES = 512;
const MAX_HIDDEN_BYTES = 16;
const MAX_GIST = 200;

export interface ExplainedField extends Field {
  readonly meaning?: string;
  readonly about: string;
}

type Draft = Omit<Step, 'atMs' | 'about' | 'fields' | 'links'> & { about: string; fields: readonly ExplainedField[] };

/** The steps of a page, as they happen. It keeps no buffer, and sees no secret: the FieldReader has dropped those. */
export class Timeline {
  readonly steps: Step[] = [];
  readonly texts: string[] = [];
  readonly queues = new Queues();
  /** Of the steps as JSON, in bytes. */
  size = 0;

  /** Returns the step's id. */
  add(draft: Draft): number {
    const fields = draft.fields.slice(0, MAX_FIELDS).map((field) => this.#field(field));
    const rest = draft.fields.length - MAX_FIELDS;
    const limit = `The page keeps the first ${MAX_FIELDS} fields of a frame.`;
    if (rest > 0) fields.push(['left out', `${rest} more fields`, '……', this.#text(limit)]);
    const atMs = Math.round(performance.now() * 100) / 100;
    const gist = escapeText(shorten(draft.gist, MAX_GIST));
    const step = { ...draft, atMs, gist, about: this.#text(draft.about), fields, links: [] };
    this.size += Buffer.byteLength(toScriptJson(step));
    return this.steps.push(step) - 1;
  }

  note(lane: string, name: string): number {
    const about = 'This is no frame: nothing was sent.';
    return this.add({ kind: 'note', from: lane, to: lane, name, gist: '', about, fields: [] });
  }

  /** Each label says what that step is to the other one. */
  link(earlier: number, earlierLabel: string, later: number, laterLabel: string): void {
    this.steps[earlier]?.links.push([laterLabel, later]);
    this.steps[later]?.links.push([earlierLabel, earlier]);
  }

  #field(field: ExplainedField): PageField {
    const { name, kind, bytes, value, meaning } = field;
    const hidden = kind === 'secret' || kind === 'unread' ? (value as number) : 0;
    const isLong = bytes.length > MAX_FIELD_BYTES;
    const hex = bytes.toString('hex', 0, MAX_FIELD_BYTES) + '**'.repeat(Math.min(hidden, MAX_HIDDEN_BYTES));
    const about = isLong ? `${field.about} The page keeps the first ${MAX_FIELD_BYTES} bytes of a field.` : field.about;
    const shown = shorten(formatValue(field, meaning), MAX_FIELD_BYTES);
    return [name, shown, isLong || hidden > MAX_HIDDEN_BYTES ? `${hex}……` : hex, this.#text(about)];
  }

  #text(text: string): number {
    const index = this.texts.indexOf(text);
    return index === -1 ? this.texts.push(text) - 1 : index;
  }
}

function shorten(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}

/** With no `<` in it, nothing in the data can end the element that holds it. */
function toScriptJson(value: unknown): string {
  return JSON.stringify(value).replaceAll('<', '\\u003c');
}

export function renderPage(viewer: string, data: PageData): string {
  return viewer.replace('"TRACE_DATA"', () => toScriptJson(data));
}
