import { isFields, type Fields } from '../pipeline/json.js';
import { everySchema } from '../pipeline/output-schema.js';

const STRICT_KEYWORDS = new Set([
  ...['$schema', '$defs', '$ref', 'type', 'title', 'description', 'enum', 'const', 'anyOf'],
  ...['properties', 'required', 'additionalProperties', 'items', 'minItems', 'maxItems'],
  ...['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'],
]);

/** Strict mode guarantees the shape, but answers 400 to a schema outside its subset. */
export function fitsStrictMode(schema: Fields): boolean {
  return schema.type === 'object' && everySchema(schema, isStrict);
}

function isStrict(schema: Fields): boolean {
  if (!Object.keys(schema).every((keyword) => STRICT_KEYWORDS.has(keyword))) return false;
  if ('$ref' in schema) return Object.keys(schema).length === 1;
  if (schema.type !== 'object') return 'type' in schema || 'anyOf' in schema;
  const { properties, required, additionalProperties } = schema;
  const allRequired =
    isFields(properties) && Array.isArray(required) && Object.keys(properties).every((name) => required.includes(name));
  return allRequired && additionalProperties === false;
}
