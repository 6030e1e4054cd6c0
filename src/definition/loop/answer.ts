import { parseModelJson } from '../../messages/parse-json.js';
import { errorText, issuesText, safeText } from '../../messages/text.js';
import { toJson } from '../../messages/to-json.js';
import type { Json } from '../../messages/values.js';
import { withoutAbsentNulls } from '../tools/absent-nulls.js';
import type { DescribedSchema } from '../schema.js';

export type OutputCheck =
  | { readonly output: Json }
  /** The model's answer does not satisfy the schema. The text says why, and the model may try again. */
  | { readonly invalid: string }
  /** The answer is valid, but the schema made something of it that has no JSON form. Asking again cannot help. */
  | { readonly unkept: string };

/** Checks a final answer against a loop's `output` schema. It never rejects. */
export async function parseOutput({ schema, jsonSchema }: DescribedSchema, text: string): Promise<OutputCheck> {
  // Servers that cannot enforce a schema often get the JSON in a Markdown fence.
  const unfenced = /^```(?:json)?\r?\n(.*)\n```$/s.exec(text.trim())?.[1] ?? text;
  let value: unknown;
  try {
    const parsed = await schema.safeParseAsync(withoutAbsentNulls(parseModelJson(unfenced), jsonSchema));
    if (!parsed.success) return { invalid: issuesText(parsed.error) };
    value = parsed.data;
  } catch (error) {
    return { invalid: safeText(errorText(error)) };
  }
  try {
    return { output: toJson(value) };
  } catch (error) {
    return { unkept: safeText(`What the loop's output schema returned could not be kept. ${errorText(error)}`) };
  }
}
