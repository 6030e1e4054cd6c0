import { z } from 'zod';
import { digestJson } from '../messages/digest.js';
import { errorText } from '../messages/text.js';
import type { Json, JsonObject } from '../messages/values.js';
import { frozenJson } from './frozen-json.js';
import { mapValues, SCHEMAS_BY_NAME } from './json-schema.js';

export interface DescribedSchema {
  readonly schema: z.ZodType;
  /** Describes what the schema accepts, before its defaults and transforms. */
  readonly jsonSchema: JsonObject;
  /** Stands for the schema in a manifest. @internal */
  readonly digest: string;
}

/** Zod answers `instanceof` by a schema's traits, so this holds for one from another copy of zod 4. */
export const zodSchema = z.custom<z.ZodType>((value) => value instanceof z.ZodType, 'expected a zod 4 schema');

/** Before 4.1.13, each copy of zod kept descriptions in a registry of its own, which only its schemas can read. */
const metadataOfAnyZod = Object.assign(z.registry<z.GlobalMeta>(), {
  get: (schema: z.core.$ZodType & Partial<Pick<z.ZodType, 'meta'>>) => z.globalRegistry.get(schema) ?? schema.meta?.(),
});

export const describedSchema = zodSchema.transform((schema, context): DescribedSchema => {
  try {
    // Release 0.1.0 did not see an older zod's metadata. The digest still does not, so that fingerprints stay the same.
    const digest = schemaDigest(jsonSchemaOf(schema));
    return Object.freeze({ schema, jsonSchema: jsonSchemaOf(schema, { metadata: metadataOfAnyZod }), digest });
  } catch (error) {
    context.addIssue(`has no JSON Schema form (${errorText(error)})`);
    return z.NEVER;
  }
});

export const objectSchema = describedSchema.refine(
  ({ jsonSchema }) => jsonSchema.type === 'object',
  'expected an object schema, such as z.object({})',
);

/** Zod writes a schema that has an id as a reference, and providers want its type at the root. */
export function jsonSchemaOf(schema: z.ZodType, options?: z.core.ToJSONSchemaParams): JsonObject {
  const { $ref, ...root } = z.toJSONSchema(schema, { ...options, io: 'input' });
  const referenced = $ref === undefined ? undefined : root.$defs?.[$ref.slice('#/$defs/'.length)];
  return frozenJson({ ...(referenced ?? { $ref }), ...root, $schema: undefined }) as unknown as JsonObject;
}

const SETS = new Set(['required', 'enum', 'type']);
const VALUES = new Set(['const', 'default', 'examples']);

function normalised(schema: Json): Json {
  if (typeof schema !== 'object' || schema === null) return schema;
  if (Array.isArray(schema)) return schema.map(normalised);
  return mapValues(schema, (value, keyword) => {
    if (typeof value !== 'object' || value === null || VALUES.has(keyword)) return value;
    if (SETS.has(keyword) && Array.isArray(value)) return value.map(digestJson).sort();
    return SCHEMAS_BY_NAME.has(keyword) ? mapValues(value, normalised) : normalised(value);
  });
}

/** Ignores the dialect, and every order that means nothing: of keys, required names, enum values and types. */
export function schemaDigest(jsonSchema: JsonObject): string {
  return digestJson({ ...(normalised(jsonSchema) as JsonObject), $schema: undefined });
}
