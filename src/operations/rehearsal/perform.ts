import pMap from 'p-map';
import { Build } from '../../definition/loop/build.js';
import { quoted } from '../../definition/fields.js';
import { abridge, errorText, safeText } from '../../messages/text.js';
import type { Usage } from '../../messages/values.js';
import { itemText } from '../../context/compaction.js';
import { LongloopError } from '../../session/errors.js';
import { ask } from './ask.js';
import { Budget, capsFor, expectedUsage, totalOf } from './budget.js';
import { parseSettings, type RehearseOptions, type Settings } from './options.js';
import type { Player } from './player.js';
import { isChanged, LEFT_OUT, TURN_KINDS } from './report.js';
import type { Estimate, Note, Rehearsal, RehearsedTurn, Take, Tally, TurnKind } from './report.js';
import type { Scene } from './scene.js';

const AT_ONCE = 4;
const PROMPT_BYTES = 2_000;

/** What a source of scenes works with. It adds to `notes` what it leaves out. */
export interface Casting {
  readonly build: Build;
  /** The old build, if one was given. */
  readonly control?: Build;
  readonly settings: Settings;
  readonly notes: Note[];
}

/** One request, with what it is expected to use. */
interface Part {
  readonly player: Player;
  readonly expected: Usage;
}

/** A scene's requests: the candidate's, and then the control's if it has one. */
interface Planned {
  readonly scene: Scene;
  readonly parts: readonly Part[];
}

/** Rehearses the scenes that `cast` finds, and closes the builds afterwards. */
export async function perform(
  options: RehearseOptions,
  cast: (casting: Casting) => Promise<Scene[]>,
): Promise<Rehearsal> {
  const settings = parseSettings(options);
  const { loops, retained, runtimes } = options;
  const build = new Build({ loops, retained, runtimes });
  const control = settings.control ? new Build(settings.control) : undefined;
  if (settings.loop !== undefined && !build.loopNames.includes(settings.loop)) {
    const message = `The build has no loop ${quoted([settings.loop])}. Its loops: ${quoted(build.loopNames)}.`;
    throw new LongloopError('unknown_loop', message);
  }
  try {
    const notes: Note[] = [];
    return await new Performance(settings, notes).run(await cast({ build, control, settings, notes }));
  } finally {
    await Promise.all([build.close(), control?.close()]);
  }
}

class Performance {
  readonly #settings: Settings;
  readonly #notes: Note[];
  readonly #signal: AbortSignal;
  readonly #turns: RehearsedTurn[] = [];
  readonly #spent: Usage[] = [];
  #stopped: Rehearsal['stopped'];

  constructor(settings: Settings, notes: Note[]) {
    this.#settings = settings;
    this.#notes = notes;
    this.#signal = settings.signal ?? new AbortController().signal;
  }

  async run(scenes: readonly Scene[]): Promise<Rehearsal> {
    const { seed, onEstimate, onProgress } = this.#settings;
    const sized = await pMap(scenes, (scene) => this.#guarded(scene, () => plan(scene)), { concurrency: AT_ONCE });
    const planned = sized.filter((one) => one !== undefined);
    const leftOut = this.#notes.filter(({ text }) => text.startsWith(LEFT_OUT)).length;
    const estimate = { ...estimateOf(planned, this.#settings), ...(leftOut > 0 && { leftOut }) };
    if (!this.#signal.aborted) await onEstimate?.(estimate);

    const budget = new Budget(estimate);
    let done = 0;
    const play = async (one: Planned): Promise<void> => {
      await this.#guarded(one.scene, () => this.#play(one, budget));
      if (!this.#stopped) onProgress?.((done += 1), planned.length);
    };
    // The first turn goes alone, so that an estimate which is far too low is found out before four requests rest on it.
    await pMap(planned.slice(0, 1), play);
    await pMap(planned.slice(1), play, { concurrency: AT_ONCE });

    const turns = this.#turns.sort(worstFirst);
    const controls = turns.flatMap(({ control }) => control ?? []);
    return {
      v: 1,
      seed,
      estimate,
      stopped: this.#signal.aborted && turns.length < Math.max(1, scenes.length) ? 'signal' : this.#stopped,
      candidate: tally(turns.map(({ candidate }) => candidate)),
      control: controls.length > 0 ? tally(controls) : undefined,
      recorded: totalOf(turns.map(({ recorded, candidate }) => (hasTurn(candidate) ? recorded.usage : undefined))),
      spent: totalOf(this.#spent),
      turns,
      notes: this.#notes,
    };
  }

  /** Trouble with one scene, such as a log that cannot be read, must not lose the turns that were paid for. */
  async #guarded<T>({ session, offset }: Scene, work: () => Promise<T>): Promise<T | undefined> {
    try {
      this.#signal.throwIfAborted();
      return this.#stopped ? undefined : await work();
    } catch (error) {
      if (this.#signal.aborted) this.#stopped = 'signal';
      else this.#notes.push({ session, offset, text: `${LEFT_OUT} ${safeText(errorText(error))}` });
      return undefined;
    }
  }

  async #play({ scene, parts }: Planned, budget: Budget): Promise<void> {
    if (!budget.reserve(totalOf(parts.map(({ expected }) => expected)))) {
      this.#stopped = 'cap';
      return;
    }
    const takes: Take[] = [];
    let prompt = '';
    try {
      for (const { player, expected } of parts) {
        const context = await scene.context(player.resultBytes);
        prompt ||= abridge(context.slice(-1).map(itemText).join(''), PROMPT_BYTES);
        const used: Usage[] = [];
        const onUsage = (usage: Usage): void => {
          for (const list of [used, this.#spent]) list.push(usage);
        };
        takes.push(await ask(player, { scene, context, signal: this.#signal, onUsage }));
        budget.settle(expected, used);
      }
    } finally {
      // The candidate's take is kept even if the control's was stopped.
      const [candidate, control] = takes;
      const {
        session,
        offset,
        recorded: { text, calls, usage },
      } = scene;
      if (candidate)
        this.#turns.push({ session, offset, prompt, recorded: { text, calls, usage }, candidate, control });
    }
  }
}

async function plan(scene: Scene): Promise<Planned> {
  const players = [scene.candidate, scene.control].filter((player) => player !== undefined);
  const partOf = async (player: Player): Promise<Part> => ({ player, expected: await expectedUsage(scene, player) });
  return { scene, parts: await pMap(players, partOf, { concurrency: 1 }) };
}

function estimateOf(planned: readonly Planned[], settings: Settings): Estimate {
  const parts = planned.flatMap((one) => one.parts);
  const usage = totalOf(parts.map(({ expected }) => expected));
  const sessions = new Set(planned.map(({ scene }) => scene.session)).size;
  return { turns: planned.length, sessions, requests: parts.length, usage, ...capsFor(usage, settings) };
}

/** Usage is summed over these alone, or a build whose requests are refused would look cheap. */
function hasTurn({ kind }: Take): boolean {
  return kind !== 'failed' && kind !== 'rejected';
}

function tally(takes: readonly Take[]): Tally {
  const kinds: Partial<Record<TurnKind, number>> = {};
  for (const { kind } of takes) kinds[kind] = (kinds[kind] ?? 0) + 1;
  const compared = takes.length - (kinds.failed ?? 0);
  const changed = takes.filter(({ kind }) => isChanged(kind)).length;
  const usage = totalOf(takes.map((take) => (hasTurn(take) ? take.usage : undefined)));
  return { compared, changed, share: compared === 0 ? null : changed / compared, kinds, usage };
}

function worstFirst(a: RehearsedTurn, b: RehearsedTurn): number {
  const rank = ({ candidate }: RehearsedTurn): number =>
    candidate.touchesApproval ? -1 : TURN_KINDS.indexOf(candidate.kind);
  return rank(a) - rank(b) || a.session.localeCompare(b.session, 'en') || a.offset - b.offset;
}
