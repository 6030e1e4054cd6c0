import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { refuseMismatch } from '../../session/rules/commands.js';
import type { Attribution } from '../../session/log/entries.js';
import { ERASED, Eraser, SHORTEST_ERASABLE } from '../../session/log/erasure.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { newNonce } from '../../session/frozen/ids.js';
import { attributionInput, type Expectation } from '../../session/protocol/inputs.js';
import { INTERNAL } from '../../session/protocol/names.js';
import type { Snapshot } from '../../session/protocol/queries.js';
import { segmentsAt, type Address } from '../../client/transport/address.js';
import { command } from '../../client/write/commands.js';
import { deleteEarlierIncarnations } from '../deletion/deletion.js';
import { logAt, query, queryHead } from '../../client/read/queries.js';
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
const LOOK_MS = 100;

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
  const { origin, taskQueue } = await queryHead(address);
  refuseMismatch(origin, expect);
  if (origin.parent) {
    throw new LongloopError(
      'invalid_input',
      `The session is a delegate. Erase the text in "${origin.parent.root}", which deletes it.`,
    );
  }

  const nonce = newNonce(address.id, randomUUID());
  const rewriting = new Rewriting(eraser, logAt(address, origin.nonce), nonce, segmentsAt(address, nonce, taskQueue));
  for (let round = 1; round <= ROUNDS; round += 1) {
    // The update also moves a session of 0.1.0 to the rules that can switch.
    await command(address, INTERNAL.switchLog, {}, expect);
    const { state } = await query<Snapshot>(address, INTERNAL.snapshot, []);
    if (state.origin.nonce !== origin.nonce)
      throw new LongloopError('conflict', 'Another erasure came first. Erase again.');
    const carried = await rewriting.upTo(state, attribution);
    await command(address, INTERNAL.switchLog, { copy: { from: state.digest, carried } }, expect);
    if ((await nonceAfterSwitch(address)) !== nonce) continue;
    await deleteEarlierIncarnations(address);
    return { count: eraser.count };
  }
  throw new LongloopError('busy', 'The session keeps changing, so nothing was erased. Try again.');
}

async function nonceAfterSwitch(address: Address): Promise<string> {
  for (;;) {
    const { state, isSwitching } = await query<Snapshot>(address, INTERNAL.snapshot, []);
    if (!isSwitching) return state.origin.nonce;
    await sleep(LOOK_MS);
  }
}
