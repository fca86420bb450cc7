// The package as a user gets it: built and packed from a copy of the checkout, then installed by npm.
// That takes seconds, so the result is kept under a hash of all that went into it, and the test files share it.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { NEEDED_TO_PACK, ROOT } from '../support/packed.js';

/** Takes the target and then the inputs. The target appears last, so one that exists is complete. */
const INSTALL = `
  target=$1; shift
  [ -d "$target" ] && exit
  rm -rf .installed; mkdir -p .installed/checkout .installed/app
  cp -R "$@" .installed/checkout
  cd .installed/checkout; ln -s ../../node_modules; npm pack --pack-destination ../app
  cd ../app; echo '{ "private": true }' >package.json; npm install --offline --no-audit ./*.tgz
  cd ..; rm -r checkout; mv app "$target"`;

/** The directory of a project that has installed the package. */
export function installedApp() {
  const app = join(
    ROOT,
    '.installed',
    NEEDED_TO_PACK.reduce(addToHash, createHash('sha256')).digest('hex').slice(0, 16),
  );
  if (!existsSync(app)) {
    execFileSync('flock', [import.meta.filename, 'sh', '-ec', INSTALL, 'install', app, ...NEEDED_TO_PACK], {
      cwd: ROOT,
      stdio: 'pipe',
    });
  }
  return app;
}

function addToHash(hash, path) {
  const file = join(ROOT, path);
  if (statSync(file).isFile()) return hash.update(`${path}\0`).update(readFileSync(file));
  return readdirSync(file).reduce((sum, name) => addToHash(sum, join(path, name)), hash);
}
