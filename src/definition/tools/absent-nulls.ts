import type { Json, JsonObject } from '../../messages/values.js';
import { asArray, asObject, branchesOf, own, partsOf } from '../json-schema.js';

function allowsNull(schema: Json | undefined, root: JsonObject): boolean {
  if (schema === true) return true;
  return branchesOf([schema], root).some((branch) => {
    if (branch.nullable === true) return true;
    if (branch.const !== undefined) return branch.const === null;
    if (branch.enum !== undefined) return asArray(branch.enum).includes(null);
    if (branch.type !== undefined) return [branch.type].flat().includes('null');
    return !partsOf(branch, root).some(Boolean);
  });
}

/** False for a branch of a union that the object's tag or its missing fields rule out. */
function couldDescribe(branch: JsonObject, object: JsonObject): boolean {
  const hasRequired = asArray(branch.required).every((key) => typeof key === 'string' && Object.hasOwn(object, key));
  return (
    hasRequired &&
    Object.entries(object).every(([key, value]) => {
      const tag = own(own(branch.properties, key), 'const');
      return value === null || tag === undefined || typeof tag === 'object' || tag === value;
    })
  );
}

/** Gives the branches that may describe this object. */
export function branchesFor(object: JsonObject, branches: readonly JsonObject[]): readonly JsonObject[] {
  const fitting = branches.filter((branch) => couldDescribe(branch, object));
  return fitting.some(({ properties }) => properties) ? fitting : branches;
}

export function itemSchemas(branches: readonly JsonObject[], index: number): (Json | undefined)[] {
  return branches.map(({ prefixItems, items }) => asArray(prefixItems ?? items)[index] ?? items);
}

function strip(value: Json, schemas: readonly (Json | undefined)[], root: JsonObject): Json {
  if (typeof value !== 'object' || value === null) return value;
  const branches = branchesOf(schemas, root);
  if (branches.length === 0) return value;
  const object = asObject(value);
  if (!object) return asArray(value).map((item, index) => strip(item, itemSchemas(branches, index), root));

  const candidates = branchesFor(object, branches);
  const fields = Object.entries(object).flatMap(([key, item]): [string, Json][] => {
    const fieldSchemas = candidates.map((branch) => own(branch.properties, key) ?? branch.additionalProperties);
    if (item !== null) return [[key, strip(item, fieldSchemas, root)]];
    const isOptional = candidates.some(
      ({ properties, required }) => own(properties, key) !== undefined && !asArray(required).includes(key),
    );
    return isOptional && !fieldSchemas.some((schema) => allowsNull(schema, root)) ? [] : [[key, null]];
  });
  return Object.fromEntries(fields);
}

/**
 * Removes each `null` that stands in an optional field which does not take null. Many models write null for "not
 * given". This goes by the JSON Schema, not by a failed parse, because a coercing schema would turn null into 0.
 */
export function withoutAbsentNulls(value: unknown, jsonSchema: JsonObject): unknown {
  return strip(value as Json, [jsonSchema], jsonSchema);
}
