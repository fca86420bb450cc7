// Runs once before these tests: installs the packed package, and the programs that use it, outside the checkout.
// This directory is a package of its own, so that a plain `npm ci` does not download its tools.
import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { install, pack, ROOT } from '../support/packed.js';

export default async function setup({ provide }) {
  const scratch = mkdtempSync(join(tmpdir(), 'zk-baton-toolchains-'));
  const remove = () => rmSync(scratch, { recursive: true, force: true });
  const app = join(scratch, 'app');
  try {
    const tarball = await pack(scratch);
    await install(app, '--offline', tarball);
    cpSync(join(import.meta.dirname, 'programs'), app, { recursive: true });
    for (const name of ['@types', 'vitest'])
      symlinkSync(join(ROOT, 'node_modules', name), join(app, 'node_modules', name));
    provide('app', app);
    provide('tarball', tarball);
  } catch (error) {
    remove();
    throw error;
  }
  return remove;
}
