import { z } from 'zod';
import type { Effort, Model } from '../../messages/inference.js';
import { clientSource, type ClientSource } from '../loop/client-source.js';
import { byName, label, parseDefinition, quoted, repeated } from '../fields.js';
import { hasKind, KIND, type Marked } from '../mark.js';
import { capacity, effort, modelDescriptor } from '../loop/model.js';

interface EntryOptions {
  readonly profile: string;
  readonly client: ClientSource;
  /** The names of the loops that may use this entry. Default: all. */
  readonly loops?: readonly string[];
}

interface AliasOptions {
  /** Replaces the loop's model whole, in every mode. */
  readonly target: Omit<Model, 'effort'>;
  /** What a session may ask for. Default: none. */
  readonly efforts?: readonly Effort[];
  /** One of `efforts`. Default: no effort is sent. */
  readonly defaultEffort?: Effort;
}

interface ExplicitEntryOptions extends EntryOptions {
  readonly source: 'gateway' | 'native';
  readonly selectionKind: 'explicit';
  readonly aliases: Readonly<Record<string, AliasOptions>>;
  /** Required where there is more than one alias. */
  readonly defaultAlias?: string;
}

/** Whatever is behind the client chooses the model. */
interface ManagedEntryOptions extends EntryOptions {
  readonly source: 'native';
  readonly selectionKind: 'harness-managed';
  readonly capacity?: Model['capacity'];
}

export interface RuntimeCatalogOptions {
  readonly entries: readonly (ExplicitEntryOptions | ManagedEntryOptions)[];
  /** Without it, a session that asks for nothing runs on its loop's own client and model. */
  readonly defaultProfile?: string;
}

const aliasFields = z
  .strictObject({
    target: modelDescriptor.refine((model) => !model.effort, 'an effort belongs in efforts and defaultEffort'),
    efforts: z.array(effort).readonly().prefault([]),
    defaultEffort: effort.optional(),
  })
  .refine(({ efforts, defaultEffort }) => !defaultEffort || efforts.includes(defaultEffort), {
    path: ['defaultEffort'],
    error: 'must be one of efforts',
  })
  .readonly();

const commonFields = { profile: label, client: clientSource, loops: z.array(label).min(1).readonly().optional() };

const entryFields = z.discriminatedUnion('selectionKind', [
  z
    .strictObject({
      ...commonFields,
      source: z.enum(['gateway', 'native']),
      selectionKind: z.literal('explicit'),
      aliases: byName(label, aliasFields).refine((aliases) => aliases.size > 0, 'list at least one alias'),
      defaultAlias: label.optional(),
    })
    .refine(({ aliases, defaultAlias }) => (defaultAlias ? aliases.has(defaultAlias) : aliases.size <= 1), {
      path: ['defaultAlias'],
      error: 'must name one of the aliases',
      when: ({ issues }) => issues.length === 0,
    }),
  z.strictObject({
    ...commonFields,
    source: z.literal('native'),
    selectionKind: z.literal('harness-managed'),
    capacity: capacity.optional(),
  }),
]);

export type RuntimeEntry = Readonly<z.output<typeof entryFields>>;

export interface RuntimeCatalog extends Marked<'runtimeCatalog'> {
  /** @internal */
  readonly entries: readonly RuntimeEntry[];
  /** @internal */
  readonly defaultProfile?: string;
}

const catalogFields = z
  .strictObject({ entries: z.array(entryFields.readonly()).readonly(), defaultProfile: label.optional() })
  .superRefine(({ entries, defaultProfile }, context) => {
    const profiles = entries.map(({ profile }) => profile);
    for (const profile of repeated(profiles)) context.addIssue(`entries: the profile ${quoted([profile])} is repeated`);
    if (defaultProfile !== undefined && !profiles.includes(defaultProfile)) {
      context.addIssue(`defaultProfile: ${quoted([defaultProfile])} is not one of ${quoted(profiles)}`);
    }
  });

/** The runtimes that a worker lets its sessions choose from. Throws `invalid_definition`, naming each bad field. */
export function defineRuntimeCatalog(options: RuntimeCatalogOptions): RuntimeCatalog {
  const catalog = parseDefinition('runtime catalog', catalogFields, options);
  return Object.freeze({ [KIND]: 'runtimeCatalog' as const, ...catalog });
}

export function isRuntimeCatalog(value: unknown): value is RuntimeCatalog {
  return hasKind(value, 'runtimeCatalog');
}
