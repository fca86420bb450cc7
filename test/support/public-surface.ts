// The package's types as an editor sees them.
import { join } from 'node:path';
import ts from 'typescript';
import { ROOT } from './packed.js';

const ENTRIES = ['src/index.ts', 'src/testing/index.ts'].map((entry) => join(ROOT, entry));
const program = ts.createProgram(ENTRIES, {
  module: ts.ModuleKind.NodeNext,
  target: ts.ScriptTarget.ES2022,
  lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
  strict: true,
});
const checker = program.getTypeChecker();
const isOurs = (symbol) =>
  symbol.declarations?.some((node) => node.getSourceFile().fileName.startsWith(`${ROOT}/src/`));
const isInternal = (symbol) =>
  /^(#|__[#@])/.test(symbol.name) || symbol.getJsDocTags().some(({ name }) => name === 'internal');
const describe = (symbol) => ({
  name: symbol.name,
  comment: ts.displayPartsToString(symbol.getDocumentationComment(checker)),
});

/** Each export of both entries, with the `members` of a class or an interface, and the `literals` of a union of strings. */
export const SURFACE = ENTRIES.flatMap((entry) =>
  checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry))).map((exported) => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const type = symbol.flags & ts.SymbolFlags.Type ? checker.getDeclaredTypeOfSymbol(symbol) : undefined;
    const members =
      type && !type.isUnion() ? type.getProperties().filter((each) => isOurs(each) && !isInternal(each)) : [];
    const literals = type?.isUnion()
      ? type.types.filter((each) => each.isStringLiteral()).map(({ value }) => value)
      : [];
    return {
      ...describe(symbol),
      isValue: Boolean(symbol.flags & ts.SymbolFlags.Value),
      members: members.map(describe),
      literals,
    };
  }),
);
