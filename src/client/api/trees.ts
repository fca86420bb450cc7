// Operations on many nodes, by their server paths. None is atomic, so each allows for what others change meanwhile.
// An abort's reason may be another call's failure, so the signal is asked before an error's code is believed.
import { create2, createContainer, exists, getChildren, remove } from '../../protocol/operations.js';
import { type Acl, ANY_VERSION, CreateMode, OPEN_ACL } from '../../protocol/records.js';
import { hasCode, nullIf, rejectionWith, toError } from '../errors.js';
import { childOf, parentOf } from '../paths.js';
import type { Session } from '../session/session.js';
import { invoke, type Scope } from './invoke.js';

const PARALLEL_DELETES = 256;
/** Whoever puts children back as fast as they are deleted would otherwise be fought for ever. */
const MAX_DELETE_PASSES = 5;
/** A server may hang up on a request every time. */
const MAX_LOSSES = 16;

/** For a request that does no harm if it runs twice. */
export async function repeatIfLost<Result>(request: () => Promise<Result>): Promise<Result> {
  for (let losses = 1; ; losses++) {
    try {
      return await request();
    } catch (error) {
      if (losses === MAX_LOSSES || !hasCode(error, 'CONNECTION_LOSS', 'SESSION_MOVED')) throw error;
    }
  }
}

/** Runs `create`, and `makeParent` whenever that finds the parent missing. */
async function inParent<Result>(
  scope: Scope,
  create: () => Promise<Result>,
  makeParent: () => Promise<void>,
): Promise<Result> {
  for (;;) {
    try {
      return await create();
    } catch (error) {
      scope.signal?.throwIfAborted();
      if (!hasCode(error, 'NO_NODE')) throw error;
    }
    await makeParent();
  }
}

interface Directories {
  readonly acl: readonly Acl[];
  /** The node alone. Its ancestors may come to hold a user's data, which a sweep would take with them. */
  readonly isContainer?: boolean;
  /** Otherwise a missing chroot is an error, since it may be mistyped. */
  readonly mayMakeChroot?: boolean;
}

/** Makes a node and its ancestors, where they are missing. */
export async function makePath(session: Session, path: string, kind: Directories, scope: Scope): Promise<void> {
  const { chroot } = session;
  if (!kind.mayMakeChroot && !chroot.contains(path)) throw toError(chroot.missing, 'create', scope.path);
  if (path === '/') return;
  const [op, flags] = kind.isContainer ? [createContainer, CreateMode.CONTAINER] : [create2, CreateMode.PERSISTENT];
  const here = { ...scope, path: chroot.strip(path) };
  const create = (): Promise<unknown> => invoke(session, op, { path, data: null, acl: kind.acl, flags }, here);
  try {
    await inParent(
      scope,
      () => repeatIfLost(create),
      () => makePath(session, parentOf(path), { ...kind, isContainer: false }, scope),
    );
  } catch (error) {
    scope.signal?.throwIfAborted();
    // The server looks at the parent's ACL before it looks for the node.
    if (!hasCode(error, 'NODE_EXISTS') && !(hasCode(error, 'NO_AUTH') && (await isThere(session, path, here)))) {
      throw error;
    }
  }
}

/** On a server that refuses containers or hangs up on them, the nodes are persistent. */
export async function makeContainer(session: Session, path: string, scope: Scope): Promise<void> {
  try {
    await makePath(session, path, { acl: OPEN_ACL, isContainer: true }, scope);
  } catch (error) {
    if (!hasCode(error, 'UNIMPLEMENTED')) throw error;
    await makePath(session, path, { acl: OPEN_ACL }, scope);
  }
}

/** Runs `create`, making the parents of `path` whenever it finds them missing. */
export function withParents<Result>(
  session: Session,
  path: string,
  acl: readonly Acl[],
  scope: Scope,
  create: () => Promise<Result>,
): Promise<Result> {
  return inParent(scope, create, () => makePath(session, parentOf(path), { acl }, scope));
}

/** Only a node that exists has an ACL to refuse the question. */
export async function isThere(session: Session, path: string, scope: Scope): Promise<boolean> {
  try {
    await repeatIfLost(() => invoke(session, exists, { path, watch: false }, scope));
    return true;
  } catch (error) {
    scope.signal?.throwIfAborted();
    if (!hasCode(error, 'NO_NODE', 'NO_AUTH')) throw error;
    return error.code === 'NO_AUTH';
  }
}

/** What all the branches of one recursive delete share. */
interface Felling {
  readonly session: Session;
  readonly scope: Scope;
  /** How many more branches may be worked on side by side, at whatever depth. */
  spareWorkers: number;
}

/** Tries the node before its children, so a wrong version is refused while nothing has been deleted. */
export function deleteTree(session: Session, path: string, version: number, scope: Scope): Promise<void> {
  return deleteBranch({ session, scope, spareWorkers: PARALLEL_DELETES - 1 }, path, version);
}

async function deleteBranch(felling: Felling, path: string, version: number): Promise<void> {
  const { session, scope } = felling;
  const here = { ...scope, path: session.chroot.strip(path) };
  for (let passes = 0; ; passes++) {
    try {
      await invoke(session, remove, { path, version }, here);
      return;
    } catch (error) {
      scope.signal?.throwIfAborted();
      if (passes > 0 && hasCode(error, 'NO_NODE')) return;
      if (!hasCode(error, 'NOT_EMPTY')) throw error;
    }
    if (passes === MAX_DELETE_PASSES) {
      const reason = `its children were deleted ${passes} times, and someone keeps making more; stop them first`;
      throw toError({ code: 'NOT_EMPTY', reason }, 'delete', here.path);
    }
    const listing = await invoke(session, getChildren, { path, watch: false }, here).catch(
      nullIf('NO_NODE', scope.signal),
    );
    await deleteChildren(felling, path, listing?.children ?? []);
  }
}

/** Every worker finishes before a failure is passed on, so nothing is deleted after the call has settled. */
async function deleteChildren(felling: Felling, path: string, names: string[]): Promise<void> {
  const failures: unknown[] = [];
  const hired: Promise<void>[] = [];
  const work = async (): Promise<void> => {
    for (let name = names.pop(); name !== undefined; name = failures.length > 0 ? undefined : names.pop()) {
      const branch = deleteBranch(felling, childOf(path, name), ANY_VERSION);
      if (felling.spareWorkers > 0 && names.length > 0) {
        felling.spareWorkers--;
        hired.push(work().finally(() => felling.spareWorkers++));
      }
      await branch.catch(nullIf('NO_NODE', felling.scope.signal)).catch((error: unknown) => failures.push(error));
    }
  };
  await work();
  while (hired.length > 0) await hired.pop();
  if (failures.length === 0) return;
  if (failures[0] === felling.scope.signal?.reason) throw failures[0];
  // A branch's stack ends short of the caller.
  await rejectionWith(failures[0] as Error);
}
