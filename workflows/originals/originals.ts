import { INPUT_DEPTH } from '../../src/session/frozen/thresholds.js';
import { isShallow } from '../../src/session/protocol/inputs.js';

// A publication may refer to a value in history only if the workflow got that very value. An application's interceptors
// can change or drop what it gets, so a bundle that has any also has two of ours, which note what history holds.

/** Temporal gives each workflow its own globals. The map has the JSON of each value, by its `SOURCE`. */
const workflow = globalThis as { longloopOriginals?: Map<string, string | undefined> };

export function noteOriginal(source: string, value: unknown): void {
  (workflow.longloopOriginals ??= new Map()).set(
    source,
    isShallow(value, INPUT_DEPTH) ? JSON.stringify(value) : undefined,
  );
}

/** Asked once for each source. */
export function isOriginal(source: string, value: unknown): boolean {
  const originals = workflow.longloopOriginals;
  const isSame = !originals || originals.get(source) === JSON.stringify(value);
  originals?.delete(source);
  return isSame;
}
