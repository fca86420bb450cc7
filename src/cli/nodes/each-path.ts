// For the commands that take several paths.
import { Exit, exitCodeOf, parsePath } from '../command.js';
import { warn } from '../terminal.js';

/** At least one. All are checked before any is acted on. */
export function parsePaths([first, ...rest]: string[]): string[] {
  return [first, ...rest].map((text) => parsePath(text));
}

/** As in a shell, a path that fails is reported and the rest are still tried. The status is the first failure's. */
export async function forEachPath(paths: string[], act: (path: string) => Promise<unknown>): Promise<number> {
  let status: number = Exit.OK;
  for (const path of paths) {
    try {
      await act(path);
    } catch (error) {
      // Without a server, each further path would only wait out the same timeout.
      if (exitCodeOf(error) === Exit.UNAVAILABLE) throw error;
      warn((error as Error).message);
      status ||= exitCodeOf(error);
    }
  }
  return status;
}
