import type { JsonSchemaType, Tool } from '@modelcontextprotocol/client';
import { withoutAbsentNulls } from '../definition/tools/absent-nulls.js';
import { TOOL_NAME } from '../definition/fields.js';
import { schemaDigest } from '../definition/schema.js';
import type { DeclaredTool, Handling } from '../definition/tools/tool.js';
import { digestText } from '../messages/digest.js';
import type { JsonObject } from '../messages/values.js';
import { offeredSchema } from './offered-schema.js';
import type { Selection } from './options.js';
import { loadSdk } from './sdk.js';

/** MCP allows dots and 128 characters, and providers do not. */
function offeredName(wanted: string): string {
  if (TOOL_NAME.test(wanted)) return wanted;
  const name = wanted.replace(/[^\w-]/g, '_').replace(/^(?![A-Za-z_])/, '_');
  return name.length <= 64 ? name : `${name.slice(0, 55)}_${digestText(wanted).slice(0, 8)}`;
}

/** By the protocol's defaults, a tool that says nothing is destructive and not idempotent. */
function hinted({ annotations = {} }: Tool): Handling {
  const { readOnlyHint = false, idempotentHint = false, destructiveHint = true } = annotations;
  return { idempotent: readOnlyHint || idempotentHint, approval: !readOnlyHint && destructiveHint };
}

function handlingOf(tool: Tool, { trustHints, defaults, overrides }: Selection): Handling {
  const layers = [trustHints ? hinted(tool) : {}, defaults ?? {}, overrides.get(tool.name) ?? {}];
  const settings = layers.flatMap((layer) => Object.entries<unknown>(layer));
  return Object.fromEntries(settings.filter(([, value]) => value !== undefined));
}

type Check = (json: unknown) => string | undefined;

/** A schema that the client's validator cannot compile is left for the server to enforce. */
async function compile(schema: Tool['inputSchema']): Promise<Check> {
  const { AjvJsonSchemaValidator } = await loadSdk();
  try {
    const validate = new AjvJsonSchemaValidator().getValidator(schema as JsonSchemaType);
    return (json) => validate(json).errorMessage;
  } catch {
    return (json) => (typeof json === 'object' && json && !Array.isArray(json) ? undefined : 'expected an object');
  }
}

/** Declares a listed tool under the selection's prefix and settings. */
export function declareFound(tool: Tool, selection: Selection): DeclaredTool {
  const schema = tool.inputSchema as JsonObject;
  let check: Promise<Check> | undefined;
  return {
    name: offeredName((selection.prefix ?? '') + tool.name),
    description: tool.description ?? '',
    inputSchema: offeredSchema(schema),
    inputDigest: schemaDigest(schema),
    handling: handlingOf(tool, selection),
    async parse(json) {
      const input = withoutAbsentNulls(json, schema);
      const problem = (await (check ??= compile(tool.inputSchema)))(input);
      if (problem !== undefined) throw new Error(problem);
      return input;
    },
  };
}
