import type { Scene } from './scene.js';

export const PAGE = new URL('../../docs/protocol.md', import.meta.url);
export const ENSEMBLE_PAGE = new URL('../../docs/ensemble.md', import.meta.url);

/** A marker, and the fenced block after it. */
const LISTING = /(?<=^<!-- frames: (\w+) -->\n```text\n)(.*?)(?=^```$)/gms;

export function listingsOf(page: string): Map<string, string> {
  return new Map([...page.matchAll(LISTING)].map(([, id = '', text = '']) => [id, text.trimEnd()]));
}

export function withListings(page: string, scenes: readonly Scene[]): string {
  return page.replace(LISTING, (_, id: string) => {
    const scene = scenes.find((candidate) => candidate.id === id);
    if (!scene) throw new Error(`the page asks for the listing "${id}", which the tour does not have`);
    return `${scene.listing()}\n`;
  });
}
