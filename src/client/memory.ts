import { z } from 'zod';
import { StoreError } from '../files/errors.js';
import { memoryOf, scopeName } from '../files/memory/memory.js';
import { noMemoryStore, Shelf } from '../files/memory/shelf.js';
import type { Memory } from '../messages/memory.js';
import { parseInput } from '../session/errors.js';
import { attributionInput } from '../session/protocol/inputs.js';
import type { Endpoint } from './transport/address.js';

const optionsShape = z.strictObject({ actor: attributionInput.unwrap().shape.actor });

function inDoubt(error: unknown): never {
  if (error instanceof StoreError && error.code === 'store_unavailable') {
    error.mayApply = true;
    error.message += ' The change may have been made: read the key to see.';
  }
  throw error;
}

/** An operator's handle on a scope. It reads and writes the file store itself, so it needs no worker. */
export function operatorMemory({ client, files }: Endpoint, scope: string, options: { actor?: string }): Memory {
  const name = parseInput('scope', scopeName, scope);
  const memory = memoryOf({
    writer: parseInput('memory options', optionsShape, options),
    async open() {
      const shelf = await Shelf.open(client, files);
      if (!shelf) throw noMemoryStore();
      return { shelf, name };
    },
  });
  return {
    ...memory,
    update: (key, change) => memory.update(key, change).catch(inDoubt),
    delete: (key, check) => memory.delete(key, check).catch(inDoubt),
  };
}
