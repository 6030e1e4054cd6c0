import type { ShownFiles } from '../log/entries.js';
import { toolPolicy } from '../state/pin.js';
import { settingsOfTool } from '../state/settings.js';
import type { SessionState } from '../state/state.js';
import { accessOf } from '../state/workspace.js';
import { isBackground, type Call } from './table.js';

// What the rules know of a workspace and of a factory's instance: the order of calls, and what an approval is for.

/** True if the call must wait for another that uses the files: an earlier one of its step, or one that is running. */
export function waitsForFiles(state: SessionState, call: Call, inFlight: Pick<ReadonlySet<number>, 'has'>): boolean {
  const own = accessOf(state.pin, call.tool);
  if (!own) return false;
  return state.calls.some((other) => {
    const isRunning = inFlight.has(other.ref) || other.phase === 'detached' || other.phase === 'delegated';
    const isEarlier = !isBackground(other) && other.ref < call.ref && other.phase !== 'waiting';
    const theirs = other !== call && (isRunning || isEarlier) ? accessOf(state.pin, other.tool) : undefined;
    return theirs !== undefined && (own === 'write' || theirs === 'write');
  });
}

/** The files that a request about this call is for, and those that its diff starts from. */
export function filesToShow({ pin, workspace }: SessionState, { tool }: Call): ShownFiles | undefined {
  if (!workspace || !accessOf(pin, tool)) return undefined;
  const since = workspace.approved?.find(([name]) => name === tool)?.[1] ?? workspace.first;
  return { snapshot: workspace.snapshot, since };
}

/** True if the files or the instance that a person was asked about are gone. A call that has run may wake on a new instance. */
export function hasLostWhatWasShown(state: SessionState, call: Call): boolean {
  const { consent, tool, lastWait } = call;
  if (consent?.kind !== 'asked') return false;
  const isReplaced =
    !lastWait && settingsOfTool(state.settings, tool).fromFactory && consent.replacements !== state.replacements;
  return isReplaced === true || consent.snapshot !== filesToShow(state, call)?.snapshot;
}

/** The next request for this tool shows what has changed since this call, which has succeeded. */
export function noteApproved(state: SessionState, { consent, tool }: Call): void {
  if (!state.workspace || consent?.kind !== 'asked' || !consent.snapshot) return;
  const others = state.workspace.approved?.filter(([name]) => name !== tool) ?? [];
  state.workspace = { ...state.workspace, approved: [...others, [tool, consent.snapshot]] };
}

/** True if the tool has no effect outside the workspace, so that rolling the files back undoes all that it did. */
export function isContained({ pin }: SessionState, tool: string): boolean {
  return pin !== undefined && toolPolicy(pin, tool)?.contained === true;
}
