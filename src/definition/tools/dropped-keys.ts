import type { Json, JsonObject } from '../../messages/values.js';
import { quoted } from '../fields.js';
import { asArray, asObject, branchesOf, own } from '../json-schema.js';
import { branchesFor, itemSchemas } from './absent-nulls.js';

const MOST_NAMED = 5;

function schemaOfKey({ properties, patternProperties, additionalProperties }: JsonObject, key: string): Json {
  // Whether a pattern matches is left to the parser, which has accepted the value.
  return own(properties, key) ?? additionalProperties ?? patternProperties !== undefined;
}

function* droppedKeys(
  value: Json,
  parsed: Json | undefined,
  schemas: readonly (Json | undefined)[],
  root: JsonObject,
  path: string,
): Generator<string> {
  const branches = branchesOf(schemas, root);
  if (branches.length === 0) return;
  for (const [index, item] of asArray(value).entries()) {
    yield* droppedKeys(item, own(parsed, String(index)), itemSchemas(branches, index), root, `${path}${index}.`);
  }
  const object = asObject(value);
  if (!object) return;
  const shapes = branchesFor(object, branches).filter(
    (branch) => branch.type === 'object' || branch.properties !== undefined,
  );
  for (const [key, item] of Object.entries(object)) {
    // An object schema that names no field takes any.
    const fields = shapes.map((shape) => schemaOfKey(shape, key) || shape.properties === undefined);
    // A union takes its first branch that fits, which may not be the one that has the key.
    const isLost = !fields.some(Boolean) || (item !== null && own(parsed, key) === undefined);
    if (fields.includes(false) && isLost) {
      const known = new Set(shapes.flatMap(({ properties }) => Object.keys(asObject(properties) ?? {})));
      yield `${quoted([path + key])} would be ignored (the fields there: ${quoted(known)})`;
    } else yield* droppedKeys(item, own(parsed, key), fields, root, `${path}${key}.`);
  }
}

/**
 * Throws if the arguments have a key, at any depth, that the tool's schema does not know. A schema drops such a key in
 * silence, so a mistyped optional one would run the tool with its default. `parsed` is what the schema made of them.
 */
export function refuseDroppedKeys(json: Json, parsed: unknown, jsonSchema: JsonObject): void {
  const dropped = [...droppedKeys(json, parsed as Json, [jsonSchema], jsonSchema, '')];
  if (dropped.length > 0) throw new Error(`${dropped.slice(0, MOST_NAMED).join('; ')}. Correct the key, or remove it.`);
}
