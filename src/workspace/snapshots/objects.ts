import type { ObjectRef, SessionObjects } from '../../files/objects.js';

/** One session's immutable objects. A name is a whole reference as one string, so `get` can verify what it gives. */
export interface Objects {
  put(bytes: Uint8Array): Promise<string>;
  get(name: string): Promise<Uint8Array>;
}

export function refOf(name: string): ObjectRef {
  const [object = '', size, digest = ''] = name.split('.');
  return { object, size: Number(size), digest };
}

export function byName(objects: SessionObjects): Objects {
  return {
    put: (bytes) => objects.write(bytes).then(({ object, size, digest }) => `${object}.${size}.${digest}`),
    get: (name) => objects.read(refOf(name)),
  };
}
