import { z } from 'zod';
import { LOOP_FIELDS, MODEL_FIELDS, RUNTIME_FIELDS, SAMPLING_FIELDS, TOOL_FIELDS } from './drift.js';
import { MODE_NAME } from './fields.js';

const MODE_FIELDS = [
  'system',
  ...MODEL_FIELDS.map((field) => `model.${field}`),
  ...SAMPLING_FIELDS.map((field) => `model.sampling.${field}`),
];

const FIELDS = [
  ...MODE_FIELDS,
  ...LOOP_FIELDS,
  ...[...TOOL_FIELDS, 'modes'].map((field) => `tools.<name>.${field}`),
  ...MODE_FIELDS.map((field) => `modes.<name>.${field}`),
  'delegates.<name>',
  ...RUNTIME_FIELDS.map((field) => `runtime.${field}`),
];

/** The position of the segment that a pattern must spell out, or -1 if a wildcard will do. */
function guardedSegment([root, , ofMode]: readonly string[]): number {
  if (root === 'model' || root === 'runtime') return 0;
  return root === 'modes' && ofMode === 'model' ? 2 : -1;
}

/** `*` stands for one segment, and a pattern covers the fields below it. No pattern covers an unexplained change. */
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

/** Any name will do, since a pattern may be there for a tool or a mode that is gone. */
function canMatch(pattern: string): boolean {
  const [, name = ''] = pattern.split('.');
  return FIELDS.some((field) => covers(pattern, field.replace('<name>', MODE_NAME.test(name) ? name : 'any')));
}

export const driftPattern = z.string().refine(canMatch, {
  error: ({ input }) =>
    `${JSON.stringify(input)} can match no field. Fields are like system, model.name, tools.<name>.description, ` +
    'modes.<name>.system, delegates.<name>, runtime.profile, initialMode, output and revision',
});
