// The rules of the source's layout, as a pure function of who imports whom. Imports of types count like any other.

/** From each file to the files that it imports, all relative to the repository. */
export type ImportGraph = ReadonlyMap<string, readonly string[]>;

/** A file may import from its own layer and from those before it. */
const LAYERS = ['src/protocol/', 'src/client/', 'src/recipes/', 'src/index.ts', 'src/testing/', 'src/cli/'];

/** Further walls: no file under `from` imports one that matches `to`. */
const WALLS = [
  { from: 'src/recipes/', to: /^src\/client\/session\/(?!host\.ts)/, reason: 'recipes reach a session through Link' },
  { from: 'src/recipes/queue/', to: /^src\/recipes\/owner\//, reason: 'the two engines are independent' },
  { from: 'src/recipes/owner/', to: /^src\/recipes\/queue\//, reason: 'the two engines are independent' },
  {
    from: 'src/recipes/nodes/',
    to: /^src\/recipes\/\w+\/(?<!nodes\/)/,
    reason: 'the care of a node serves every recipe',
  },
];

/** What the rest of the source may import of the queue engine. */
const QUEUE_INTERFACE = /^src\/recipes\/queue\/(join|place|rule|layouts|turn|joint-turn|step|chain)\.ts$/;

export function findViolations(graph: ImportGraph): string[] {
  const crossings = [...graph].flatMap(([file, imports]) =>
    imports.flatMap((imported) => {
      const reason = reasonAgainst(file, imported);
      return reason ? [`${file} imports ${imported}: ${reason}`] : [];
    }),
  );
  return [...crossings, ...findCycles(graph).map((cycle) => `an import cycle: ${cycle.join(' -> ')}`)];
}

function reasonAgainst(file: string, imported: string): string | undefined {
  const layerOf = (path: string): number => LAYERS.findIndex((layer) => path.startsWith(layer));
  if (layerOf(imported) === -1) return 'that is in no layer';
  if (layerOf(imported) > layerOf(file)) return 'that is a later layer';
  const entersQueue = imported.startsWith('src/recipes/queue/') && !file.startsWith('src/recipes/queue/');
  if (entersQueue && !QUEUE_INTERFACE.test(imported)) return 'a recipe sees a queue only through join.ts and place.ts';
  return WALLS.find(({ from, to }) => file.startsWith(from) && to.test(imported))?.reason;
}

function findCycles(graph: ImportGraph): string[][] {
  const cycles: string[][] = [];
  const finished = new Set<string>();
  function visit(file: string, trail: string[]): void {
    if (trail.includes(file)) cycles.push([...trail.slice(trail.indexOf(file)), file]);
    else if (!finished.has(file)) {
      for (const imported of new Set(graph.get(file))) visit(imported, [...trail, file]);
      finished.add(file);
    }
  }
  for (const file of graph.keys()) visit(file, []);
  return cycles;
}
