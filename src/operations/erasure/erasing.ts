import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Attribution } from '../../session/log/entries.js';
import { ERASED, Eraser, SHORTEST_ERASABLE } from '../../session/log/erasure.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { newNonce } from '../../session/frozen/ids.js';
import { attributionInput, type Expectation } from '../../session/protocol/inputs.js';
import { INTERNAL } from '../../session/protocol/names.js';
import { segmentsAt, type Address } from '../../client/transport/address.js';
import { command } from '../../client/write/commands.js';
import { deleteEarlierIncarnations } from '../deletion/deletion.js';
import { follow, look, type Look } from '../../client/read/look.js';
import { Rewriting } from './rewriting.js';

export interface Erasure extends Attribution {
  /** From 8 to 4,000 characters. It never leaves this process. */
  readonly text: string;
}

const erasure = attributionInput.unwrap().extend({
  text: z
    .string()
    .max(4_000)
    .refine(
      (text) => text.trim().length >= SHORTEST_ERASABLE,
      `must have at least ${SHORTEST_ERASABLE} characters, or it would match by chance`,
    )
    .refine((text) => !text.includes(ERASED), `must not hold ${ERASED}`),
});

/** How often the log may grow under an erasure before it gives up as busy. */
const ROUNDS = 5;

/**
 * History cannot be edited, so this copies the log without the text, has the session go on from the copy, and deletes
 * what came before. The switch is one step of the workflow, so a crash leaves either the old session or the new.
 */
export async function erase(address: Address, expect: Expectation, options: Erasure): Promise<{ count: number }> {
  const { text, ...attribution } = parseInput('erase options', erasure, options);
  const eraser = new Eraser(text);
  if (eraser.isIn(address.id)) {
    throw new LongloopError(
      'invalid_input',
      "text: it is part of the session's id. Fork the session, and delete this one.",
    );
  }
  const {
    state: { origin },
    run,
  } = await look(address, { expect });
  if (origin.parent) {
    throw new LongloopError(
      'invalid_input',
      `The session is a delegate. Erase the text in "${origin.parent.root}", which deletes it.`,
    );
  }

  const nonce = newNonce(address.id, randomUUID());
  const rewriting = new Rewriting(eraser, nonce, segmentsAt(address, nonce, run.taskQueue));
  for (let round = 1; round <= ROUNDS; round += 1) {
    // The update also brings a legacy run to its rollover.
    await command(address, INTERNAL.switchLog, {}, expect);
    const { state, log } = await lookAfterLegacy(address);
    const from = state.digest;
    if (log.nonce !== origin.nonce) throw new LongloopError('conflict', 'Another erasure came first. Erase again.');
    const carried = await rewriting.upTo(structuredClone(state), log, attribution);
    await command(address, INTERNAL.switchLog, { copy: { from, carried } }, expect);
    if ((await nonceAfterSwitch(address, from)) !== nonce) continue;
    await deleteEarlierIncarnations(address);
    return { count: eraser.count };
  }
  throw new LongloopError('busy', 'The session keeps changing, so nothing was erased. Try again.');
}

/** Only today's rules can go on from a copy. A worker that has them rolls a legacy run over within moments. */
async function lookAfterLegacy(address: Address): Promise<Look> {
  const signal = AbortSignal.timeout(address.endpoint.timeoutMs);
  try {
    for await (const seen of follow(address, { signal, eager: true })) if (!seen.reader.fold.isLegacy) return seen;
  } catch (error) {
    if (!signal.aborted) throw error;
  }
  throw new LongloopError(
    'upgrade_needed',
    "Nothing was erased. Upgrade longloop on the session's workers, and erase again.",
  );
}

/** The session either goes on from the copy, or drops it because its log has grown past the digest `from`. */
async function nonceAfterSwitch(address: Address, from: string): Promise<string | undefined> {
  for await (const { state } of follow(address, { eager: true })) if (state.digest !== from) return state.origin.nonce;
  return undefined;
}
