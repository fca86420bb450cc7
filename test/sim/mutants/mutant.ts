// Faults to plant in the library, to show that the simulator finds them. Each is a change of source text in the bundle.

export interface Edit {
  readonly file: string;
  /** It must occur exactly once. */
  readonly from: string;
  readonly to: string;
}

export interface Mutant {
  /** The mistake, in a few words. */
  readonly fault: string;
  readonly edits: readonly Edit[];
}

export function mutant(fault: string, file: string, ...pairs: [from: string, to: string][]): Mutant {
  return { fault, edits: pairs.map(([from, to]) => ({ file: `src/${file}.ts`, from, to })) };
}
