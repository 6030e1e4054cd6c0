import { z } from 'zod';
import {
  AGENT_FIELDS,
  LOOP_FIELDS,
  MODEL_FIELDS,
  RUNTIME_FIELDS,
  SAMPLING_FIELDS,
  TOOL_FIELDS,
  WORKSPACE_FIELDS,
} from './drift.js';
import { MODE_NAME, SKILL_NAME } from '../fields.js';

const OF_MODEL = [
  ...MODEL_FIELDS.map((field) => `model.${field}`),
  ...SAMPLING_FIELDS.map((field) => `model.sampling.${field}`),
];

const MODE_FIELDS = ['system', ...OF_MODEL, ...OF_MODEL.map((field) => `fallbacks.<index>.${field}`)];

const FIELDS = [
  ...MODE_FIELDS,
  ...LOOP_FIELDS,
  ...[...TOOL_FIELDS, 'modes'].map((field) => `tools.<name>.${field}`),
  ...MODE_FIELDS.map((field) => `modes.<name>.${field}`),
  'skills.<name>',
  'delegates.<name>',
  'checks.<name>',
  ...WORKSPACE_FIELDS.map((field) => `workspace.${field}`),
  'workspace.delegates',
  ...AGENT_FIELDS.map((field) => `agent.${field}`),
  ...RUNTIME_FIELDS.map((field) => `runtime.${field}`),
];

/**
 * No wildcard may let in a change of model, fallbacks, runtime, checks, workspace or agent. Gives the position of that word in a field,
 * which a pattern must spell out, or -1 for any other field.
 */
function guardedSegment([root = '', , ofMode = '']: readonly string[]): number {
  if (['model', 'fallbacks', 'runtime', 'checks', 'workspace', 'agent'].includes(root)) return 0;
  return root === 'modes' && ['model', 'fallbacks'].includes(ofMode) ? 2 : -1;
}

/**
 * True if the pattern allows a change of the field. `*` stands for one segment, and a pattern covers the fields below
 * it. None covers `fingerprint`, which stands for a change that we cannot name.
 */
export function covers(pattern: string, field: string): boolean {
  const [wanted, segments] = [pattern.split('.'), field.split('.')];
  const guarded = guardedSegment(segments);
  return (
    field !== 'fingerprint' &&
    wanted.length > guarded &&
    wanted.length <= segments.length &&
    wanted.every((segment, index) => segment === segments[index] || (segment === '*' && index !== guarded))
  );
}

/** True if the pattern could match some field. Any name is accepted: it may be that of a tool that was removed. */
function canMatch(pattern: string): boolean {
  const [, name = ''] = pattern.split('.');
  const [, index = '0'] = /fallbacks\.(\d+)/.exec(pattern) ?? [];
  const isName = name.split('/').every((part) => MODE_NAME.test(part)) || SKILL_NAME.test(name);
  return FIELDS.some((field) =>
    covers(pattern, field.replace('<name>', isName ? name : 'any').replace('<index>', index)),
  );
}

export const driftPattern = z.string().refine(canMatch, {
  error: ({ input }) =>
    `${JSON.stringify(input)} can match no field. Fields are like system, model.name, tools.<name>.description, ` +
    'modes.<name>.system, skills.<name>, delegates.<name>, checks.<name>, fallbacks, runtime.profile, initialMode, output and revision',
});
