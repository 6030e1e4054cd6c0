import { patched, setDefaultSignalHandler, workflowInfo } from '@temporalio/workflow';
import { KB } from '../src/session/frozen/thresholds.js';
import { UNDECODABLE, undecodableBytes } from '../src/session/protocol/inputs.js';
import { undecodable } from './failures.js';

/** A skipped signal counts as the first of these sizes that holds it. The last is the most that the server takes. */
const SIZES = [2 * KB, 64 * KB, 2 * KB * KB] as const;
const READABLE = 0;

function sizeOf(args: readonly unknown[]): number {
  const sizes = args.flatMap((arg) => undecodableBytes(arg) ?? []);
  const bytes = sizes.reduce((sum, size) => sum + size, 0);
  return sizes.length === 0 ? READABLE : (SIZES.find((size) => bytes <= size) ?? SIZES[2]);
}

/**
 * Makes the function that each signal's arguments pass through, in order. Workers may differ in what they can decode, as
 * keys come and go, but a replay must skip just the signals that were skipped at first. So a marker in the history records
 * each place where signals begin or cease to be unreadable.
 */
export function signalReader(): (args: readonly unknown[]) => readonly unknown[] {
  let count = 0;
  let recorded: number = READABLE;
  return (args) => {
    count += 1;
    const size = sizeOf(args);
    // On replay `patched` finds a marker, and otherwise it writes one.
    const candidates = workflowInfo().unsafe.isReplaying ? [READABLE, ...SIZES] : [size];
    recorded = candidates.find((next) => next !== recorded && patched(`longloop-signal-${count}-${next}`)) ?? recorded;
    if (recorded !== READABLE) return [{ [UNDECODABLE]: recorded }];
    if (size !== READABLE) throw undecodable('A signal that the session has read before');
    return args;
  };
}

/**
 * Has `handler` take every signal that has no handler of its own. The SDK would fail each workflow task of a run that got
 * such a signal with a name that begins with `__temporal_`, unless it believes that the name has a handler.
 */
export function onOtherSignals(handler: (args: readonly unknown[]) => void): void {
  const sdk = globalThis as { __TEMPORAL_ACTIVATOR__?: { signalHandlers?: object } };
  Object.assign(sdk.__TEMPORAL_ACTIVATOR__?.signalHandlers ?? {}, { has: () => true });
  setDefaultSignalHandler((_name, ...args) => {
    handler(args);
  });
}
