import type { WorkspacePolicy } from '../../session/state/pin.js';
import { quoted, sortedByName } from '../fields.js';
import { entriesOf, isToolSet, toolsOf, type ToolEntry } from '../tools/tool-entry.js';
import { driverOf } from './harness.js';
import type { Definition, Loop } from './loop.js';
import type { WorkspaceAccess, WorkspaceDefinition } from './workspace.js';

export function sharesWorkspace({ definition }: Loop): boolean {
  return definition.sharesWorkspace === true;
}

/** Says why a loop that has no workspace needs one, if it does. */
export function workspaceConflicts(loop: Pick<Definition, 'tools' | 'modes' | 'delegates'>): string[] {
  const tools = toolsOf(entriesOf(loop)).filter(({ workspace }) => workspace);
  const users = [...tools, ...loop.delegates.filter(sharesWorkspace)].map(({ name }) => name);
  return users.length > 0 ? [`workspace: the loop needs one, because of ${quoted(users)}`] : [];
}

/**
 * Fits a loop's tools to the workspace's sandbox, and hands the workspace down to the delegates that work on it. Each
 * becomes a loop of its own, made by `loopOf`, since one delegate may serve parents whose sandboxes differ.
 */
export function withWorkspace(
  definition: Definition,
  workspace: WorkspaceDefinition,
  loopOf: (definition: Definition) => Loop,
): Definition {
  const fitted = new Map(
    entriesOf(definition).map((entry) => [entry, isToolSet(entry) ? entry.inSandbox(workspace.sandbox) : entry]),
  );
  const fit = (tools: readonly ToolEntry[]): readonly ToolEntry[] =>
    Object.freeze(tools.map((entry) => fitted.get(entry) ?? entry));
  const modes = Array.from(
    definition.modes,
    ([name, mode]) => [name, mode.tools ? { ...mode, tools: fit(mode.tools) } : mode] as const,
  );
  const sharedBy = definition.sharedBy ?? definition.name;
  const delegates = definition.delegates.map((delegate) => {
    if (!sharesWorkspace(delegate)) return delegate;
    const original = delegate.definition.original ?? delegate;
    return loopOf(withWorkspace({ ...delegate.definition, sharedBy, original }, workspace, loopOf));
  });
  return Object.freeze({
    ...definition,
    workspace,
    tools: fit(definition.tools),
    modes: new Map(modes),
    delegates: Object.freeze(delegates),
  });
}

function accessOfLoop({ definition }: Loop): WorkspaceAccess {
  const writes =
    !!driverOf(definition.client) || toolsOf(entriesOf(definition)).some(({ workspace }) => workspace === 'write');
  return writes || definition.delegates.filter(sharesWorkspace).map(accessOfLoop).includes('write') ? 'write' : 'read';
}

export function workspacePolicy({ workspace, sharedBy, delegates }: Definition): WorkspacePolicy | undefined {
  if (!workspace) return undefined;
  const sharing = sortedByName(delegates.filter(sharesWorkspace)).map((loop) => ({
    name: loop.name,
    access: accessOfLoop(loop),
  }));
  const { kind: sandbox, network } = workspace.sandbox;
  return {
    sandbox,
    network,
    ...(sharedBy !== undefined && { of: sharedBy }),
    ...(sharing.length > 0 && { delegates: sharing }),
  };
}
