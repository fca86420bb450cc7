/** `moved` is the bytes that this process copies between buffers, or allocates for them, while `work` runs. */
export async function bytesMovedBy(work) {
  let bytes = 0;
  const restore = [];
  const count = (owner, name, sizeOf) => {
    const original = owner[name];
    restore.push(() => Object.assign(owner, { [name]: original }));
    owner[name] = function (...args) {
      const result = original.apply(this, args);
      bytes += sizeOf(result);
      return result;
    };
  };
  count(Buffer.prototype, 'copy', (copied) => copied);
  for (const name of ['alloc', 'allocUnsafe', 'allocUnsafeSlow', 'concat', 'from']) {
    count(Buffer, name, ({ length }) => length);
  }
  try {
    const result = await work();
    return { result, moved: bytes };
  } finally {
    for (const undo of restore) undo();
  }
}
