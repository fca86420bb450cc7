// Checks every page of the manual without a server. test/docs and test/cli run the examples that are whole programs.
//
//   ts, js        type-check against the source; a fragment may use `zk` and the package's exports undeclared
//   sh, console   parse as shell, and name only npm scripts, subcommands and flags that exist
//   json          parse
//   links         lead to a file, and to a heading if they name one
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';
import type { Command } from '../src/cli/command.js';
import * as exported from '../src/index.js';
import { anchorsOf, type Block, blocksOf, commandsOf, relativeLinksOf } from './markdown.js';

/** Output, diagrams and other programs' settings. Any other language is refused, so that a typo cannot skip a check. */
const NOT_CODE = ['text', 'mermaid', 'properties', 'ini', 'crontab', 'dockerfile', 'sql'];

const ROOT = resolve(import.meta.dirname, '..');
const read = (file: string): string => readFileSync(file, 'utf8');
const { scripts } = JSON.parse(read(join(ROOT, 'package.json')));

function pagesBelow(directory: string): string[] {
  return readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) return entry.name === 'node_modules' ? [] : pagesBelow(path);
    return path.endsWith('.md') ? [path] : [];
  });
}

function checkLinks(page: string): string[] {
  return relativeLinksOf(read(page)).flatMap((link) => {
    const [path, anchor] = link.split('#');
    const file = path ? resolve(dirname(page), path) : page;
    if (!existsSync(file)) return `${page}: the link to ${link} is dead`;
    const isMissing = anchor && file.endsWith('.md') && !anchorsOf(read(file)).has(anchor);
    return isMissing ? `${page}: the link to ${link} names no heading` : [];
  });
}

async function flagsOf(subcommand: string): Promise<string[] | undefined> {
  const file = [`${subcommand}.ts`, `${subcommand}/command.ts`, `nodes/${subcommand}.ts`]
    .map((name) => join(ROOT, 'src/cli', name))
    .find(existsSync);
  const command: Command | undefined = file && (await import(file)).command;
  return command && ['--help', ...(command.help.match(/(?<![\w-])--?[a-z][a-z-]*/g) ?? [])];
}

async function checkShell(script: string): Promise<string[]> {
  const { status, stderr } = spawnSync('bash', ['-n'], { input: script, encoding: 'utf8' });
  const problems = status === 0 ? [] : [`this is not shell: ${stderr}`];
  const code = script.replaceAll('\\\n', ' ').replace(/(^| )#.*/gm, '');
  for (const [, name = ''] of code.matchAll(/\bnpm run (?:-\S+ )*([\w:-]+)/g)) {
    if (!(name in scripts)) problems.push(`there is no npm script "${name}"`);
  }
  for (const [, name = '', rest = ''] of code.matchAll(/(?<!install )\bzk-baton ([a-z]+)(.*?)(?= -- |[|&;]|$)/gm)) {
    const flags = await flagsOf(name);
    if (!flags) problems.push(`there is no subcommand "${name}"`);
    for (const flag of rest.match(/(?<= )--?[a-z][a-z-]*/g) ?? []) {
      if (flags && !flags.includes(flag)) problems.push(`zk-baton ${name} has no flag ${flag}`);
    }
  }
  return problems;
}

async function checkBlock({ language, code, isExcerpt }: Block): Promise<string[]> {
  if (isExcerpt) return [];
  if (language === 'sh') return checkShell(code);
  if (language === 'console')
    return checkShell(commandsOf(code).reduce((all, { command }) => `${all}${command}\n`, ''));
  if (language !== 'json') return ['ts', 'js', ...NOT_CODE].includes(language) ? [] : [`no check for "${language}"`];
  try {
    JSON.parse(code);
    return [];
  } catch (error) {
    return [(error as Error).message];
  }
}

/** Each block is a module in a directory named after its page, so that the files of one page can import each other. */
function checkTypes(pages: string[]): string[] {
  const files = new Map<string, string>();
  for (const page of pages) {
    for (const { language, code, line, fileName } of blocksOf(read(page))) {
      if (language !== 'ts' && language !== 'js') continue;
      // The padding makes a reported line number the page's own.
      const name = fileName ?? `${line}.m${language}`;
      files.set(resolve(page, name), `${'\n'.repeat(line)}${code}\nexport {};`);
    }
  }
  if (files.size === 0) return ['no code block was found'];
  const ambient = Object.keys(exported).map((name) => `declare const ${name}: typeof import('zk-baton').${name};`);
  files.set(
    join(ROOT, 'docs/ambient.d.ts'),
    [...ambient, "declare const zk: import('zk-baton').ZooKeeper;"].join('\n'),
  );

  const { config } = ts.readConfigFile(join(ROOT, 'tsconfig.json'), ts.sys.readFile);
  const options = { ...ts.parseJsonConfigFileContent(config, ts.sys, ROOT).options, allowJs: true, checkJs: true };
  const host = ts.createCompilerHost(options);
  host.readFile = (file): string | undefined => files.get(resolve(file)) ?? ts.sys.readFile(file);
  host.fileExists = (file): boolean => files.has(resolve(file)) || ts.sys.fileExists(file);
  host.directoryExists = undefined;
  // Plain JavaScript has no annotations, so its parameters are implicitly `any`.
  const isUnannotated = ({ file, code }: ts.Diagnostic): boolean =>
    [7006, 7019, 7031].includes(code) && /\.mjs$/.test(file?.fileName ?? '');
  return ts
    .getPreEmitDiagnostics(ts.createProgram([...files.keys()], options, host))
    .filter((diagnostic) => !isUnannotated(diagnostic))
    .map((diagnostic) => ts.formatDiagnostic(diagnostic, host).trimEnd());
}

const given = process.argv.slice(2).map((page) => resolve(page));
process.chdir(ROOT);
const pages = given.length > 0 ? given : ['README.md', ...pagesBelow('docs'), ...pagesBelow('examples')];
const problems = [...pages.flatMap(checkLinks), ...checkTypes(pages)];
for (const page of pages) {
  for (const block of blocksOf(read(page))) {
    for (const problem of await checkBlock(block)) problems.push(`${page}:${block.line}: ${problem}`);
  }
}
console.log(problems.join('\n') || `the code and links of ${pages.length} pages are in order`);
process.exitCode = problems.length > 0 ? 1 : 0;
