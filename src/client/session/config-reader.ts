import { getData } from '../../protocol/operations.js';
import { CONFIG_PATH, parseConfig } from '../api/ensemble-config.js';
import { boundWatch, type Link } from '../link.js';
import { hasOnlyVoters } from './membership.js';

export interface ConfigListener {
  /** The current connection is to a voter. */
  foundOneHop(): void;
  /** Only with `followConfig`: the lines of a configuration that is newer than any before it. */
  membersChanged?(serverLines: readonly string[]): void;
}

/** Reads the ensemble's configuration on each connection. If it cannot be read, the listener hears nothing. */
export class ConfigReader {
  readonly #link: Link;
  readonly #listener: ConfigListener;
  #version = -1n;

  constructor(link: Link, listener: ConfigListener) {
    this.#link = link;
    this.#listener = listener;
  }

  /** The ensemble may have been wiped, which starts its versions again. */
  expired(): void {
    this.#version = -1n;
  }

  read(): void {
    const listener = this.#listener;
    const watch = listener.membersChanged && boundWatch('data', CONFIG_PATH, () => this.read());
    this.#link.send(
      getData,
      { path: CONFIG_PATH, watch: false },
      (failure, node) => {
        if (failure) return;
        if (hasOnlyVoters(node.data?.toString() ?? '')) listener.foundOneHop();
        const { servers, version } = parseConfig(node);
        // A server that lags must not take the list back.
        if (version <= this.#version) return;
        this.#version = version;
        listener.membersChanged?.(servers);
      },
      watch,
      'urgent',
    );
  }
}
