import type { NodeData } from '../../protocol/bodies.js';
import { getData } from '../../protocol/operations.js';
import { CONFIG_PATH, parseConfig } from '../api/ensemble-config.js';
import { ignore } from '../callbacks.js';
import { boundWatch, type Link } from '../link.js';
import type { Done } from './call.js';
import { hasOnlyVoters } from './membership.js';

export interface ConfigListener {
  /** The current connection is to a voter. */
  foundOneHop(): void;
  /** Only with `followConfig`: the lines of a configuration that is newer than any before it. */
  membersChanged?(serverLines: readonly string[]): void;
}

/** Reads the ensemble's configuration on each connection. If it cannot be read, the listener hears nothing. */
export class ConfigReader {
  /** Called once, after the next answer of any kind. */
  onAnswer: () => void = ignore;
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
    const watch = this.#listener.membersChanged && boundWatch('data', CONFIG_PATH, () => this.read());
    const answered: Done<NodeData> = (failure, node) => {
      if (!failure) this.#learn(node);
      const { onAnswer } = this;
      this.onAnswer = ignore;
      onAnswer();
    };
    this.#link.send(getData, { path: CONFIG_PATH, watch: false }, answered, watch, 'urgent');
  }

  #learn(node: NodeData): void {
    if (hasOnlyVoters(node.data?.toString() ?? '')) this.#listener.foundOneHop();
    const { servers, version } = parseConfig(node);
    // A server that lags must not take the list back.
    if (version <= this.#version) return;
    this.#version = version;
    this.#listener.membersChanged?.(servers);
  }
}
