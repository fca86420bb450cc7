// Operations on many nodes, by their server paths. None is atomic, so each allows for what others change meanwhile.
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
async function inParent<Result>(create: () => Promise<Result>, makeParent: () => Promise<void>): Promise<Result> {
  for (;;) {
    try {
      return await create();
    } catch (error) {
      if (!hasCode(error, 'NO_NODE')) throw error;
    }
    await makeParent();
  }
}

interface Directories {
  readonly acl: readonly Acl[];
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
      () => repeatIfLost(create),
      () => makePath(session, parentOf(path), kind, scope),
    );
  } catch (error) {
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
    if (!hasCode(error, 'UNIMPLEMENTED', 'CONNECTION_LOSS')) throw error;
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
  return inParent(create, () => makePath(session, parentOf(path), { acl }, scope));
}

/** Only a node that exists has an ACL to refuse the question. */
export async function isThere(session: Session, path: string, scope: Scope): Promise<boolean> {
  try {
    await repeatIfLost(() => invoke(session, exists, { path, watch: false }, scope));
    return true;
  } catch (error) {
    if (!hasCode(error, 'NO_NODE', 'NO_AUTH')) throw error;
    return error.code === 'NO_AUTH';
  }
}

/** Tries the node before its children, so a wrong version is refused while nothing has been deleted. */
export async function deleteTree(session: Session, path: string, version: number, scope: Scope): Promise<void> {
  const here = { ...scope, path: session.chroot.strip(path) };
  for (let passes = 0; ; passes++) {
    try {
      await invoke(session, remove, { path, version }, here);
      return;
    } catch (error) {
      if (passes > 0 && hasCode(error, 'NO_NODE')) return;
      if (!hasCode(error, 'NOT_EMPTY')) throw error;
    }
    if (passes === MAX_DELETE_PASSES) {
      const reason = `its children were deleted ${passes} times, and someone keeps making more; stop them first`;
      throw toError({ code: 'NOT_EMPTY', reason }, 'delete', here.path);
    }
    const listing = await invoke(session, getChildren, { path, watch: false }, here).catch(nullIf('NO_NODE'));
    const children = listing?.children.map((name) => childOf(path, name)) ?? [];
    for (let start = 0; start < children.length; start += PARALLEL_DELETES) {
      const batch = children.slice(start, start + PARALLEL_DELETES);
      // Every branch finishes before a failure is passed on, so nothing is deleted after the call has settled.
      const outcomes = await Promise.allSettled(batch.map((child) => deleteTree(session, child, ANY_VERSION, scope)));
      for (const outcome of outcomes) {
        if (outcome.status === 'fulfilled' || hasCode(outcome.reason, 'NO_NODE')) continue;
        if (outcome.reason === scope.signal?.reason) throw outcome.reason;
        // A branch's stack ends at allSettled, short of the caller.
        await rejectionWith(outcome.reason);
      }
    }
  }
}
