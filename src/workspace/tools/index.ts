import { z } from 'zod';
import { parseDefinition } from '../../definition/fields.js';
import type { UntypedState } from '../../definition/loop/state.js';
import type { Sandbox, Workspace, WorkspaceAccess } from '../../definition/loop/workspace.js';
import { KIND } from '../../definition/mark.js';
import type { ToolSet } from '../../definition/tools/tool-set.js';
import {
  defineTool,
  handlingFields,
  type Handling,
  type RunnableTool,
  type ToolHandling,
} from '../../definition/tools/tool.js';
import { DEFAULT_TOOL_SETTINGS } from '../../session/state/settings.js';
import { ATTACHMENTS_PATH } from '../attachments.js';
import { BASH, bash, bashInput } from './bash.js';
import { EDIT_FILE, editFile, editInput, WRITE_FILE, writeFile, writeInput } from './edit-file.js';
import { READ_FILE, readFile, readInput } from './read-file.js';
import { SEARCH_FILES, searchFiles, searchInput } from './search-files.js';

interface OwnTool<Input extends z.ZodType> {
  readonly description: string;
  readonly input: Input;
  readonly access: WorkspaceAccess;
  run(input: z.output<Input>, workspace: Workspace, timeoutMs: number): Promise<unknown>;
}

const TOOLS = {
  bash: { description: BASH, input: bashInput, access: 'write', run: bash },
  read_file: { description: READ_FILE, input: readInput, access: 'read', run: readFile },
  write_file: { description: WRITE_FILE, input: writeInput, access: 'write', run: writeFile },
  edit_file: { description: EDIT_FILE, input: editInput, access: 'write', run: editFile },
  search_files: { description: SEARCH_FILES, input: searchInput, access: 'read', run: searchFiles },
} as const;
type Name = keyof typeof TOOLS;
type InputOf<N extends Name> = z.output<(typeof TOOLS)[N]['input']>;
const NAMES = Object.keys(TOOLS) as Name[];

export interface WorkspaceToolsOptions<Context = unknown, State = UntypedState> {
  /** Default: all five. */
  readonly allow?: readonly Name[];
  /** Settings for every tool. */
  readonly defaults?: ToolHandling<InputOf<Name>, Context, State>;
  /** Settings for single tools, which override `defaults`. */
  readonly overrides?: { readonly [N in Name]?: ToolHandling<InputOf<N>, Context, State> };
}

/** These tools are idempotent unless they are told otherwise, so `attempts` may come alone. */
const ownHandling = z.preprocess(
  (given) =>
    z.object({ attempts: z.number() }).safeParse(given).success ? { idempotent: true, ...(given as object) } : given,
  handlingFields,
);

const optionFields = z
  .strictObject({
    allow: z.array(z.enum(NAMES)).min(1).default(NAMES),
    defaults: ownHandling.optional(),
    overrides: z.partialRecord(z.enum(NAMES), ownHandling).default({}),
  })
  .refine(({ allow, overrides }) => NAMES.every((name) => allow.includes(name) || !overrides[name]), {
    path: ['overrides'],
    error: 'names a tool that is not in allow',
  });

function runnable(name: Name, layers: readonly (Handling | undefined)[], sandbox: Sandbox | undefined): RunnableTool {
  const own: OwnTool<z.ZodType> = TOOLS[name];
  const contained = name !== 'bash' || sandbox?.network === false;
  const given = layers
    .flatMap((layer) => Object.entries<unknown>(layer ?? {}))
    .filter(([, value]) => value !== undefined);
  const handling: Handling = { idempotent: contained, ...Object.fromEntries(given) };
  // Only an override, and never a default, lets a command that has the network run twice.
  const idempotent = contained ? handling.idempotent : layers.at(-1)?.idempotent;
  const seesAttachments = name === 'read_file' || (name === 'bash' && sandbox?.confined);
  const tool = defineTool({
    ...handling,
    idempotent,
    attempts: idempotent ? handling.attempts : undefined,
    name,
    description: own.description + (seesAttachments ? ` Attachments are in ${ATTACHMENTS_PATH}/<id>/.` : ''),
    input: own.input,
    workspace: own.access,
    run: (input, { workspace }) => own.run(input, workspace, handling.timeout ?? DEFAULT_TOOL_SETTINGS.timeoutMs),
  });
  return Object.freeze({ ...tool.runnable, contained });
}

/** A coding agent's tools, for a loop with a `workspace`: bash, read_file, write_file, edit_file and search_files. */
export function workspaceTools<Context = unknown, State = UntypedState>(
  options: WorkspaceToolsOptions<Context, State> = {},
): ToolSet<Context, State> {
  const { allow, defaults, overrides } = parseDefinition('workspace tools', optionFields, options);
  const inSandbox = (sandbox?: Sandbox): ToolSet<Context, State> =>
    Object.freeze({
      [KIND]: 'toolSet' as const,
      runnables: Object.freeze(allow.map((name) => runnable(name, [defaults, overrides[name]], sandbox))),
      inSandbox,
    });
  return inSandbox();
}
