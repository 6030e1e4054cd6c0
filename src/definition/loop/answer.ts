import { parseModelJson } from '../../messages/parse-json.js';
import { errorText, issuesText, safeText } from '../../messages/text.js';
import { afterThinking } from '../../messages/thinking.js';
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

function unfenced(text: string): string {
  return /^```(?:json)?(.*)```$/is.exec(text.trim())?.[1] ?? text.trim();
}

/** Where a server cannot enforce a schema, the JSON often comes in a Markdown fence, or after the model's thinking. */
function jsonIn(text: string): Json {
  try {
    return parseModelJson(unfenced(text));
  } catch (error) {
    // The whole text is tried first, since a string in the JSON may itself hold a closing tag.
    if ((error as Error).name !== 'SyntaxError') throw error;
    return parseModelJson(unfenced(afterThinking(text)));
  }
}

/** Checks a final answer against a loop's `output` schema. It never rejects. */
export async function parseOutput({ schema, jsonSchema }: DescribedSchema, text: string): Promise<OutputCheck> {
  let value: unknown;
  try {
    const parsed = await schema.safeParseAsync(withoutAbsentNulls(jsonIn(text), jsonSchema));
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
