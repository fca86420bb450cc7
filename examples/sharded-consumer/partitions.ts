// Stands for a broker or a table: each partition is a file that only grows, with one order's amount on each line.
import { createReadStream } from 'node:fs';
import { appendFile, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';

export const PARTITIONS = 8;
const BATCH_BYTES = 4096;

export async function append(directory: string, partition: string, amount: number): Promise<void> {
  await mkdir(directory, { recursive: true });
  await appendFile(join(directory, `${partition}.log`), `${amount}\n`);
}

/** The next orders from a byte offset, and the offset after them. A line that is still being written is left. */
export async function read(
  directory: string,
  partition: string,
  offset: number,
): Promise<{ amounts: number[]; next: number }> {
  const stream = createReadStream(join(directory, `${partition}.log`), { start: offset, end: offset + BATCH_BYTES });
  const bytes = await buffer(stream).catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return Buffer.alloc(0);
    throw error;
  });
  return { amounts: bytes.toString().split('\n').slice(0, -1).map(Number), next: offset + bytes.lastIndexOf('\n') + 1 };
}
