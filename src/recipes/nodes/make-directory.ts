import type { Failure } from '../../client/errors.js';
import type { Link, Sending } from '../../client/link.js';
import { parentOf } from '../../client/paths.js';
import type { CreateRequest } from '../../protocol/bodies.js';
import { entry, type MultiResult, multi } from '../../protocol/multi.js';
import { create, create2, createContainer } from '../../protocol/operations.js';
import { type Acl, CreateMode } from '../../protocol/records.js';
import { ContainerSupport } from './container-support.js';

export interface DirectoryOptions {
  readonly acl: readonly Acl[];
  /** What is not persistent is a container, which the server sweeps away once it has had a child and is empty. */
  readonly persistent: 'nothing' | 'directory' | 'directory and ancestors';
}

/**
 * Makes a directory and its missing ancestors. A sweep can come between any two requests, so every NO_NODE just means
 * "make the parent and try again". On a server without containers, all of them are persistent.
 */
export function makeDirectory(
  link: Link,
  path: string,
  options: DirectoryOptions,
  done: (failure: Failure | null, path: string) => void,
): void {
  if (!link.chroot.contains(path)) {
    done(link.chroot.missing, path);
    return;
  }
  const support = ContainerSupport.of(link);
  const isContainer = options.persistent === 'nothing' && !support.isRuledOut;
  if (isContainer) support.sent();
  const answered = (failure: Failure | null): void => {
    if (isContainer) support.answered(failure?.code !== 'UNIMPLEMENTED');
    if (!failure || failure.code === 'NODE_EXISTS') done(null, path);
    else if (isContainer && support.isRuledOut) makeDirectory(link, path, options, done);
    else if (failure.code !== 'NO_NODE') done(failure, path);
    else {
      const above: DirectoryOptions =
        options.persistent === 'directory' ? { ...options, persistent: 'nothing' } : options;
      makeDirectory(link, parentOf(path), above, (parentFailure, parentPath) => {
        if (parentFailure) done(parentFailure, parentPath);
        else makeDirectory(link, path, options, done);
      });
    }
  };
  // It is a step of joining the queue, so it waits behind no more of the program's requests than the join itself does.
  link.send(
    isContainer ? createContainer : create2,
    requestFor(path, options, isContainer),
    answered,
    undefined,
    'join',
  );
}

/**
 * Makes a directory and its first child in one transaction, whose zxid is the czxid of both. It fails at index 0 if the
 * directory exists or its parent does not.
 */
export function makeDirectoryWithChild(
  link: Link,
  path: string,
  options: DirectoryOptions,
  child: CreateRequest,
  done: (failure: Failure | null, childPath: string, czxid: bigint) => void,
): Sending {
  const support = ContainerSupport.of(link);
  const isContainer = options.persistent === 'nothing' && !support.isRuledOut;
  if (isContainer) support.sent();
  const onReply = (failure: Failure | null, reply: { results: MultiResult[] }, zxid = 0n): void => {
    if (isContainer) support.answered(failure ? undefined : true);
    done(failure, failure ? '' : ((reply.results[1] as MultiResult).body as { path: string }).path, zxid);
  };
  const ops = [
    entry(isContainer ? createContainer : create, requestFor(path, options, isContainer)),
    entry(create, child),
  ];
  return link.send(multi, { ops }, onReply, undefined, 'join');
}

function requestFor(path: string, { acl }: DirectoryOptions, isContainer: boolean): CreateRequest {
  return { path, data: null, acl, flags: isContainer ? CreateMode.CONTAINER : CreateMode.PERSISTENT };
}
