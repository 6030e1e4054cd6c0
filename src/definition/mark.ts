/** Definitions are recognised by this mark, since `instanceof` fails across realms and duplicate installs. */
export const KIND: unique symbol = Symbol.for('longloop.kind');

export interface Marked<Kind extends string> {
  readonly [KIND]: Kind;
}

export function hasKind(value: unknown, kind: string): boolean {
  return typeof value === 'object' && value !== null && KIND in value && value[KIND] === kind;
}
