import type { Link, LinkObserver } from '../client/link.js';

/** The state that a client's lock objects share for one lock. It observes the link for as long as it is kept here. */
export class PerLink<State extends LinkObserver> {
  readonly #byLink = new WeakMap<Link, Map<string, State>>();

  get(link: Link, id: string): State | undefined {
    return this.#byLink.get(link)?.get(id);
  }

  add(link: Link, id: string, state: State): void {
    const states = this.#byLink.get(link);
    if (states) states.set(id, state);
    else this.#byLink.set(link, new Map([[id, state]]));
    link.observe(state);
  }

  remove(link: Link, id: string, state: State): void {
    if (this.get(link, id) === state) this.#byLink.get(link)?.delete(id);
    link.unobserve(state);
  }
}
