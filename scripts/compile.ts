// The package's JavaScript: one file for each source file, with its comments and blank lines, for those who audit it.
//
// The library is CommonJS, which every tool can load, and each entry has a thin ES module in front of it. So a program
// that both imports and requires the package gets one copy of each class. The command stays a set of ES modules.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, posix, resolve } from 'node:path';
import ts from 'typescript';
import { bundleViewer, VIEWER } from './bundle-viewer.js';
import { braces, toCommonJs } from './to-commonjs.js';

/** The package's entry points, relative to src and to dist, without an extension. */
export const ENTRIES: readonly string[] = ['index', 'testing/index'];

const SOURCE = resolve(import.meta.dirname, '../src');
/** tsc keeps comments and drops blank lines, so each blank line passes through it as this comment. */
const BLANK_LINE = '//<blank line>';

const isCommand = (path: string): boolean => path.startsWith('cli/');

export function compile(outdir: string): void {
  function write(path: string, code: string): void {
    mkdirSync(dirname(join(outdir, path)), { recursive: true });
    writeFileSync(join(outdir, path), code);
  }

  for (const path of readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })) {
    if (!path.endsWith('.ts') || join(SOURCE, path).startsWith(VIEWER)) continue;
    const name = path.slice(0, -'.ts'.length).replaceAll('\\', '/');
    const source = readFileSync(join(SOURCE, path), 'utf8').replaceAll('\r\n', '\n');
    // tsc would drop the file's opening comment together with a first statement that is only about types.
    const [opening = ''] = /^(?:(?:#!|\/\/).*\n)*\n?/.exec(source) ?? [];
    const module = redirectImports(name, stripTypes(source.slice(opening.length)));
    if (isCommand(name)) {
      write(`${name}.js`, opening + module.trimStart());
      continue;
    }
    const { code, exported } = toCommonJs(path, module);
    write(`${name}.cjs`, `${opening}'use strict';\n${code}`);
    if (ENTRIES.includes(name)) write(`${name}.js`, `export ${braces(exported)} from './index.cjs';\n`);
  }
  write('cli/trace/page/viewer.html', bundleViewer());
}

function stripTypes(source: string): string {
  const { outputText } = ts.transpileModule(dropOverloads(source).replaceAll('\n\n', `\n${BLANK_LINE}\n`), {
    compilerOptions: { target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.ESNext, verbatimModuleSyntax: true },
  });
  return indentWithTabs(outputText).replace(new RegExp(`[ \t]*${BLANK_LINE}`, 'g'), '');
}

/** tsc would drop a function's comment together with the overload signature that it stands on. */
function dropOverloads(source: string): string {
  const file = ts.createSourceFile('module.ts', source, ts.ScriptTarget.Latest);
  const overloads = file.statements.filter((statement) => ts.isFunctionDeclaration(statement) && !statement.body);
  return overloads.reduceRight((rest, each) => rest.slice(0, each.getStart(file)) + rest.slice(each.end + 1), source);
}

/** tsc indents by four spaces, and tabs keep the package smaller. Lines inside a template literal are data, and stay. */
function indentWithTabs(code: string): string {
  const templates: ts.Node[] = [];
  const file = ts.createSourceFile('module.js', code, ts.ScriptTarget.Latest);
  function visit(node: ts.Node): void {
    if (ts.isTemplateLiteralToken(node)) templates.push(node);
    node.forEachChild(visit);
  }
  visit(file);
  return code.replace(/^(?: {4})+/gm, (indentation, at: number) => {
    const isData = templates.some((template) => template.getStart(file) < at && at < template.end);
    return isData ? indentation : '\t'.repeat(indentation.length / 4);
  });
}

/** Points every import of a library file at that file's `.cjs`. */
function redirectImports(importer: string, code: string): string {
  return code.replace(/(?<=\bfrom |\bimport\(|^import )'(\.[^']*)\.js'/gm, (specifier, path: string) =>
    isCommand(posix.join(posix.dirname(importer), path)) ? specifier : `'${path}.cjs'`,
  );
}
