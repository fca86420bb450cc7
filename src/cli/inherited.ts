// What this process was started with, for `lock` to pass on. Node changes both things before any script runs: it marks
// inherited descriptors close-on-exec, like its own, and it stops ignoring the signals that its parent had ignored.
import { closeSync, constants, lstatSync, openSync, readdirSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';
import { isatty } from 'node:tty';

interface Descriptor {
  readonly fd: number;
  /** A file's path, or a text such as `pipe:[4711]`. */
  readonly target: string;
  readonly isWritable: boolean;
}

/** Those above stderr. They are read on loading, which must come before anything opens a file, a socket or stdout. */
export const inheritedDescriptors: readonly number[] = findInherited();

/**
 * So far Node has opened only what its event loops need: kernel objects with no file, and both ends of some pipes. A file
 * that a module preloaded through NODE_OPTIONS has opened looks inherited, and is passed on.
 */
function findInherited(): number[] {
  const all = descriptorsOf('self');
  const readable = new Set(all.filter(({ isWritable }) => !isWritable).map(({ target }) => target));
  const writable = new Set(all.filter(({ isWritable }) => isWritable).map(({ target }) => target));
  // Both ends of a pipe can be inherited too, as make's job server is. Then the parent has it as well.
  const parents = new Set(descriptorsOf(process.ppid).map(({ target }) => target));
  const isOwn = (target: string): boolean =>
    target.startsWith('anon_inode:') ||
    (target.startsWith('pipe:') && readable.has(target) && writable.has(target) && !parents.has(target));
  return all.filter(({ fd, target }) => fd > 2 && !isOwn(target)).map(({ fd }) => fd);
}

/** Empty without Linux's /proc. */
function descriptorsOf(pid: number | 'self'): Descriptor[] {
  const directory = `/proc/${pid}/fd`;
  // The listing's own descriptor is in it, and is closed by the time it is looked at.
  return (orNull(() => readdirSync(directory)) ?? []).flatMap(
    (name) =>
      orNull(() => ({
        fd: Number(name),
        target: readlinkSync(`${directory}/${name}`),
        isWritable: (lstatSync(`${directory}/${name}`).mode & constants.S_IWUSR) !== 0,
      })) ?? [],
  );
}

/**
 * That SIGHUP was ignored can no longer be seen, so this goes by nohup's traces. It leaves a process on its terminal,
 * with none of the three streams connected to that. And bash and zsh name the program that they started in `$_`.
 */
export function isUnderNohup(): boolean {
  if (basename(process.env._ ?? '') === 'nohup') return true;
  if ([0, 1, 2].some(isatty)) return false;
  return orNull(() => closeSync(openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK))) !== null;
}

function orNull<Result>(attempt: () => Result): Result | null {
  try {
    return attempt();
  } catch {
    return null;
  }
}
