import type { FormatOptions } from '../../src/cli/trace/format.js';
import type { PageScene } from '../../src/cli/trace/page/data.js';

export interface Scene extends PageScene {
  /** Names its listing in the course. */
  readonly id: string;
  readonly story: string;
  /** For a terminal or the course. */
  listing(options?: FormatOptions): string;
}
