// Every place at which a mechanical mutant can be made, and the source with a switch at each of them.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from '../bundle.js';

/** The lease, and all the recipes. */
const POPULATION = /^src\/(recipes\/.*|client\/session\/(lease.*|hops?))\.ts$/;
/** The switched source calls this global with a site's number. It returns whether that site is the mutated one. */
export const SWITCH = 'isMutated';

export interface Site {
  readonly file: string;
  readonly line: number;
  /** For a person. */
  readonly edit: string;
}

export interface Population {
  readonly sites: Site[];
  /** By file. */
  readonly sources: Map<string, string>;
}

export function readPopulation(): Population {
  const files = readdirSync(join(ROOT, 'src'), { recursive: true, encoding: 'utf8' })
    .map((name) => `src/${name.replaceAll('\\', '/')}`)
    .filter((file) => POPULATION.test(file))
    .sort();
  const sites: Site[] = [];
  const sources = new Map(
    files.map((file) => [file, addSwitches(file, readFileSync(join(ROOT, file), 'utf8'), sites)]),
  );
  return { sites, sources };
}

/** Appends the file's sites to `sites`. With no switch on, the result does what `text` does. */
export function addSwitches(file: string, text: string, sites: Site[]): string {
  const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true);
  let result = '';
  let copied = 0;
  const insert = (at: number, addition: string): void => {
    result += text.slice(copied, at) + addition;
    copied = at;
  };
  const visit = (node: ts.Node): void => {
    const verb = isDroppable(node) ? 'drop' : isCondition(node) ? 'flip' : undefined;
    if (verb) {
      const line = source.getLineAndCharacterOfPosition(node.getStart()).line + 1;
      const call = `${SWITCH}(${sites.length})`;
      sites.push({ file, line, edit: `${verb} ${node.getText().replace(/\s+/g, ' ')}` });
      insert(node.getStart(), verb === 'drop' ? `{ if (!${call}) ` : `${call} === !(`);
    }
    ts.forEachChild(node, visit);
    if (verb) insert(node.end, verb === 'drop' ? ' }' : ')');
  };
  visit(source);
  return result + text.slice(copied);
}

/** Without a declaration, a returned value or a call of `super`, the rest would not compile. */
function isDroppable(node: ts.Node): boolean {
  if (ts.isReturnStatement(node)) return node.expression === undefined;
  if (!ts.isExpressionStatement(node)) return ts.isThrowStatement(node) || ts.isBreakOrContinueStatement(node);
  return !(ts.isCallExpression(node.expression) && node.expression.expression.kind === ts.SyntaxKind.SuperKeyword);
}

function isCondition(node: ts.Node): boolean {
  const { parent } = node;
  if (!parent) return false;
  if (ts.isConditionalExpression(parent) || ts.isForStatement(parent)) return parent.condition === node;
  return (
    (ts.isIfStatement(parent) || ts.isWhileStatement(parent) || ts.isDoStatement(parent)) && parent.expression === node
  );
}
