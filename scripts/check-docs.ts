// Type-checks every ```ts block in the README and docs against the source, and checks that relative links lead somewhere.
// A block may use `zk` and the package's exports without declaring them.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import ts from 'typescript';
import * as exported from '../src/index.js';

process.chdir(resolve(import.meta.dirname, '..'));
const pages = [
  'README.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];
const problems: string[] = [];
const blocks = new Map<string, string>();

for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  for (const { 1: code, index } of text.matchAll(/^```ts\n(.*?)^```/gms)) {
    // The padding makes a reported line number the page's own.
    const padding = text.slice(0, index).replace(/[^\n]/g, '');
    blocks.set(resolve(`${page}.${blocks.size}.ts`), `${padding}\n${code}\nexport {};`);
  }
  for (const [, target = ''] of text.matchAll(/\]\((?!https?:|#)([^)#\s]+)[^)]*\)/g)) {
    if (!existsSync(resolve(dirname(page), target))) problems.push(`${page}: the link to ${target} is dead`);
  }
}

const count = blocks.size;
const ambient = Object.keys(exported).map((name) => `declare const ${name}: typeof import('zk-baton').${name};`);
blocks.set(resolve('docs/ambient.d.ts'), [...ambient, "declare const zk: import('zk-baton').ZooKeeper;"].join('\n'));

const { options } = ts.parseJsonConfigFileContent(
  ts.readConfigFile('tsconfig.json', ts.sys.readFile).config,
  ts.sys,
  process.cwd(),
);
const host = ts.createCompilerHost(options);
host.readFile = (file): string | undefined => blocks.get(resolve(file)) ?? ts.sys.readFile(file);
const diagnostics = ts.getPreEmitDiagnostics(ts.createProgram([...blocks.keys()], options, host));
if (diagnostics.length > 0) problems.push(ts.formatDiagnostics(diagnostics, host));
if (count === 0) problems.push('no code block was found');

console.log(
  problems.join('\n') || `${count} code blocks in ${pages.length} pages type-check, and their links lead somewhere`,
);
process.exitCode = problems.length > 0 ? 1 : 0;
