import { digestJson } from '../../messages/digest.js';
import type { Model } from '../../messages/inference.js';
import { LongloopError } from '../../session/errors.js';
import type { RuntimeChoice, RuntimeIdentity } from '../../session/state/pin.js';
import type { ClientSource } from '../loop/client-source.js';
import { quoted } from '../fields.js';
import { frozenJson } from '../frozen-json.js';
import type { RuntimeCatalog, RuntimeEntry } from './runtime-catalog.js';

/** The runtime that a session's choice selects from the catalog, with the defaults filled in. */
export interface Runtime {
  readonly entry: RuntimeEntry;
  /** Empty under a harness-managed entry. */
  readonly alias: string;
  readonly client: ClientSource;
  /** With the selected effort. Absent under a harness-managed entry. */
  readonly model?: Model;
  readonly capacity: Model['capacity'];
}

function refused(reason: string): LongloopError {
  return new LongloopError('invalid_runtime', reason);
}

function selectModel(entry: RuntimeEntry, choice: RuntimeChoice): Runtime | LongloopError {
  const { client } = entry;
  const profile = `The runtime profile ${quoted([entry.profile])}`;
  if (entry.selectionKind === 'harness-managed') {
    if (choice.alias === undefined && !choice.effort) return { entry, alias: '', client, capacity: entry.capacity };
    return refused(`${profile} chooses its own model, so it takes no alias or effort.`);
  }

  const [onlyAlias = ''] = entry.aliases.keys();
  const alias = choice.alias ?? entry.defaultAlias ?? onlyAlias;
  const listed = entry.aliases.get(alias);
  if (!listed) return refused(`${profile} has no alias ${quoted([alias])}. It has: ${quoted(entry.aliases.keys())}.`);

  const { target, efforts, defaultEffort } = listed;
  const effort = choice.effort ?? defaultEffort;
  if (effort && !efforts.includes(effort)) {
    return refused(
      `${profile} does not allow the effort ${quoted([effort])} for ${quoted([alias])}. It allows: ${quoted(efforts)}.`,
    );
  }
  const model = effort ? Object.freeze({ ...target, effort }) : target;
  return { entry, alias, client, model, capacity: target.capacity };
}

function select(
  catalog: RuntimeCatalog | undefined,
  loop: string,
  choice: RuntimeChoice,
): Runtime | null | LongloopError {
  const entries = catalog?.entries.filter(({ loops }) => loops?.includes(loop) ?? true) ?? [];
  const entry = entries.find(({ profile }) => profile === (choice.profile ?? catalog?.defaultProfile));
  if (entry) return selectModel(entry, choice);
  if (choice.profile === undefined && choice.alias === undefined && !choice.effort) return null;

  const lack =
    choice.profile === undefined
      ? 'no default runtime profile, which an alias or an effort alone needs'
      : `no runtime profile ${quoted([choice.profile])}`;
  const profiles = quoted(entries.map(({ profile }) => profile));
  return refused(`The worker has ${lack}. Its profiles for the loop ${quoted([loop])}: ${profiles}.`);
}

/** Selects a new session's runtime, or throws `invalid_runtime`. Null means the loop's own client and model. */
export function selectRuntime(
  catalog: RuntimeCatalog | undefined,
  loop: string,
  choice: RuntimeChoice,
): Runtime | null {
  const selected = select(catalog, loop, choice);
  if (selected instanceof LongloopError) throw selected;
  return selected;
}

/** Selects a pinned session's runtime. Where the catalog no longer has what it chose, the defaults apply. */
export function nearestRuntime(
  catalog: RuntimeCatalog | undefined,
  loop: string,
  choice: RuntimeChoice,
): Runtime | null {
  const { profile, alias, effort } = choice;
  for (const kept of [choice, { profile, alias }, { profile, effort }, { profile }]) {
    const selected = select(catalog, loop, kept);
    if (!(selected instanceof LongloopError)) return selected;
  }
  return selectRuntime(catalog, loop, {});
}

/** The catalog digest covers the selection alone, so that a new entry, alias or effort blocks no session. */
export function identityOf({ entry, alias, model }: Runtime): RuntimeIdentity {
  const selection = {
    profile: entry.profile,
    source: entry.source,
    selectionKind: entry.selectionKind,
    modelAlias: alias,
    targetProvider: model?.provider ?? '',
    targetModel: model?.name ?? '',
  };
  return frozenJson({ ...selection, catalogDigest: digestJson(selection), effort: model?.effort ?? '' });
}
