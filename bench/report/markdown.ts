// Markdown, padded so that it reads as well in a terminal.

/** Without the columns that are empty in every row, and nothing at all if there are no rows. */
export function table(header: string[], rows: string[][]): string[] {
  if (rows.length === 0) return [];
  const columns = [...header.keys()].filter((column) => rows.some((row) => row[column]));
  const widthOf = (column: number): number => Math.max(3, ...[header, ...rows].map((row) => row[column]?.length ?? 0));
  const line = (cells: string[]): string =>
    `| ${columns.map((column) => (cells[column] ?? '').padEnd(widthOf(column))).join(' | ')} |`;
  return [[header, header.map((_, column) => '-'.repeat(widthOf(column))), ...rows].map(line).join('\n')];
}
