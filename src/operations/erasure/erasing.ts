import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { z } from 'zod';
import type { Attribution } from '../../session/log/entries.js';
import { ERASED, Eraser, SHORTEST_ERASABLE } from '../../session/log/erasure.js';
import { folded } from '../../session/log/text-search.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { copyNonce, workId } from '../../session/frozen/ids.js';
import { attributionInput, identifier, type Expectation } from '../../session/protocol/inputs.js';
import { INTERNAL } from '../../session/protocol/names.js';
import { describeWorkflow, isOpen, memoIn } from '../../store/executions.js';
import type { Segments } from '../../store/segments.js';
import { describe, segmentsAt, type Address } from '../../client/transport/address.js';
import { hasCode, isSilence } from '../../client/transport/failures.js';
import { command } from '../../client/write/commands.js';
import { follow, look, type Look } from '../../client/read/look.js';
import { deleteEarlierIncarnations } from '../deletion/deletion.js';
import { Holdings } from '../deletion/holdings.js';
import { AT_ONCE, removeRuns } from '../deletion/removal.js';
import { eraseFromMemory } from '../../files/memory/erasure.js';
import { noMemoryStore, Shelf } from '../../files/memory/shelf.js';
import { workflowsWithText, type NotErased } from './elsewhere.js';
import { Rewriting } from './rewriting.js';
import { workspaceErasure } from './workspace.js';
import { deleteFiles, refuseWithoutStore } from '../deletion/file-sweep.js';
import { AttachmentMending } from './attachments.js';

export type Erasure = Attribution &
  (
    | {
        /** From 8 to 4,000 characters. It never leaves this process. */
        readonly text: string;
      }
    | {
        /** The id of an attachment. */
        readonly attachment: string;
      }
  );

export interface Erased {
  /** The number of places in which the text was replaced. */
  readonly count: number;
  /** The places that may still hold it. Absent if none is known. */
  readonly notErased?: readonly NotErased[];
}

const erasure = attributionInput.unwrap().extend({
  text: z
    .string()
    .max(4_000)
    .refine(
      (text) => Math.min(text.trim().length, folded(text).trim().length) >= SHORTEST_ERASABLE,
      `must have at least ${SHORTEST_ERASABLE} characters, or it would match by chance`,
    )
    .refine((text) => !folded(text).includes(folded(ERASED)), `must not hold ${ERASED}`),
});

const attachmentErasure = attributionInput.unwrap().extend({ attachment: identifier });

/** How often the log may grow under an erasure before it gives up as busy. */
const ROUNDS = 5;
/** It waits this long for work in flight, such as what the session does just after another erasure. */
const BRIEF_WORK_MS = 5_000;
const BUSY_PAUSE_MS = 200;
/** The server gets this many times the client's `timeoutMs` to delete. `removal.ts` says why it can need minutes. */
const DELETION_TIMEOUTS = 60;

/** One try at a copy of one incarnation's log. */
interface Copy {
  /** The nonce of the log that is copied. */
  readonly source: string;
  readonly nonce: string;
  readonly segments: Segments;
  readonly rewriting: Rewriting;
}

/**
 * History cannot be edited, so this copies the log without the text, has the session go on from the copy, and deletes
 * what came before. The switch is one step of the workflow, so a crash leaves either the old session or the new.
 */
export async function erase(address: Address, expect: Expectation, options: Erasure): Promise<Erased> {
  const shape: z.ZodType<Attribution & { text?: string; attachment?: string }> =
    'attachment' in Object(options) ? attachmentErasure : erasure;
  // Erasing an attachment is erasing it beside a text that is nowhere.
  const { text = randomUUID(), attachment, ...attribution } = parseInput('erase options', shape, options);
  if (new Eraser(text).isIn(address.id)) {
    throw new LongloopError(
      'invalid_input',
      "text: it is part of the session's id. Fork the session, and delete this one.",
    );
  }
  const { state, run } = await look(address, { expect });
  if (state.origin.parent) {
    throw new LongloopError(
      'invalid_input',
      `The session is a delegate. Erase the text in "${state.origin.parent.root}", which deletes it.`,
    );
  }

  await refuseWithoutStore(address.endpoint, state.store);
  const { client, files } = address.endpoint;
  const memory = attachment === undefined ? await Shelf.open(client, files) : undefined;
  // A delegate's write, or one of a call that has no result, leaves no store in this log.
  if (!memory && attachment === undefined && state.settings?.usesMemory) throw noMemoryStore();

  for (;;) {
    // The update also brings a legacy run to its rollover.
    await askForSwitch(address, {});
    const source = (await lookAfterLegacy(address)).log.nonce;
    const [eraser, nonce] = [new Eraser(text), copyNonce(address.id, source, randomUUID())];
    const segments = segmentsAt(address, nonce, run.taskQueue);
    const attachments = new AttachmentMending(eraser, address, nonce, attachment);
    const copy = {
      source,
      nonce,
      segments,
      rewriting: new Rewriting(eraser, nonce, segments, attachments, workspaceErasure(address, nonce, eraser)),
    };
    const hasSwitched = await switchTo(address, copy, attribution).catch(async (error: unknown) => {
      if (!hasCode(error, 'busy', 'invalid_input', 'not_found', 'tools_unavailable') || isSilence(error)) throw error;
      // If the answer to a switch is lost, the request is sent again, and the run that the switch began may refuse it.
      const current = await describe(address);
      if (current && memoIn(current)?.nonce === nonce) return true;
      await discard(address, copy);
      throw error;
    });
    if (hasSwitched) return finish(address, copy, eraser, memory);
    // Another erasure came first, and this copy holds its text.
    await discard(address, copy);
  }
}

/** Gives false if the log was replaced by another copy. */
async function switchTo(
  address: Address,
  { source, nonce, rewriting }: Copy,
  attribution: Attribution,
): Promise<boolean> {
  for (let round = 1; round <= ROUNDS; round += 1) {
    if (round > 1) await askForSwitch(address, {});
    const { state, log } = await look(address);
    const from = state.digest;
    if (log.nonce !== source) return false;
    const carried = await rewriting.upTo(structuredClone(state), log, attribution);
    await refuseRunningWork(address, source, rewriting.cutShort);
    await askForSwitch(address, { copy: { from, carried } });
    const next = await nonceAfterSwitch(address, from);
    if (next !== source) return next === nonce;
  }
  throw new LongloopError('busy', 'The session keeps changing, so nothing was erased. Try again.');
}

async function askForSwitch(address: Address, input: object): Promise<void> {
  for (const deadline = Date.now() + BRIEF_WORK_MS; ;) {
    try {
      await command(address, INTERNAL.switchLog, input, {});
      return;
    } catch (error) {
      if (!hasCode(error, 'busy') || isSilence(error) || Date.now() >= deadline) throw error;
    }
    await sleep(BUSY_PAUSE_MS);
  }
}

/** Work whose wait has ended may yet report. Its report could bring the text back, and deleting it would lose its result. */
async function refuseRunningWork({ endpoint }: Address, nonce: string, waits: readonly string[]): Promise<void> {
  const found = await pMap(waits, (wait) => describeWorkflow(endpoint, workId(nonce, wait)), AT_ONCE);
  const running = found.find((work) => work && isOpen(work));
  if (!running) return;
  throw new LongloopError(
    'busy',
    `Nothing was erased, since the work of a wait that has ended is still running. Wait for the workflow ${running.workflowId}, or terminate it.`,
  );
}

async function discard(address: Address, { nonce, segments }: Copy): Promise<void> {
  const { endpoint } = address;
  await deleteFiles(address, [{ nonce }]);
  const unused = new Holdings(endpoint);
  await unused.addWorkflows(segments.written);
  await removeRuns(endpoint, [...unused.runs.values()], Date.now() + endpoint.timeoutMs);
}

async function finish(
  address: Address,
  { segments, rewriting }: Copy,
  eraser: Eraser,
  memory: Shelf | undefined,
): Promise<Erased> {
  const leftInMemory = memory ? await eraseFromMemory(memory, address.id, eraser) : [];
  const timeoutMs = DELETION_TIMEOUTS * address.endpoint.timeoutMs;
  const { finished, holdings } = await deleteEarlierIncarnations(address, segments.written, timeoutMs);
  if (!finished) {
    throw new LongloopError(
      'busy',
      'The session goes on without the text, but the server has not confirmed that all of the old history is deleted. Erase again.',
    );
  }
  const notErased = [
    ...(await workflowsWithText(address, holdings, eraser)),
    ...rewriting.notErased,
    ...rewriting.notErasedFiles,
    ...leftInMemory,
  ];
  return { count: eraser.count + rewriting.countInFiles, ...(notErased.length > 0 && { notErased }) };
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
