import { unescape } from 'node:querystring';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { toolContent } from '../definition/tools/tool-content.js';
import { canonicalJson } from '../messages/digest.js';
import { isPlainObject } from '../messages/to-json.js';
import type { Content } from '../messages/values.js';

/** MCP takes base64 with line breaks or without padding, and providers do not. */
function inline(base64: string, mimeType: string | undefined, fileName?: string): Content {
  const data = Buffer.from(base64, 'base64').toString('base64');
  if (fileName === undefined && mimeType?.startsWith('image/')) return { type: 'inlineImage', mimeType, data };
  return { type: 'inlineFile', mimeType: mimeType || 'application/octet-stream', fileName: fileName ?? 'image', data };
}

/** Says which resource this is, with all that the server tells about it. */
function heading(start: string, fields: Readonly<Record<string, unknown>>): Content {
  const { title, description, mimeType, size } = fields;
  const lines = Object.entries({ title, description, type: mimeType, bytes: size }).flatMap(([name, value]) =>
    (typeof value === 'string' && value !== '') || typeof value === 'number' ? [`  ${name}: ${value}`] : [],
  );
  return { type: 'text', text: [start, ...lines].join('\n') };
}

function partsOf(block: ContentBlock): Content[] {
  switch (block.type) {
    case 'text':
      return [{ type: 'text', text: block.text }];
    case 'image':
      return [inline(block.data, block.mimeType)];
    case 'audio':
      return [inline(block.data, block.mimeType, block.type)];
    case 'resource_link':
      return [heading(`${block.name}: ${block.uri}`, block)];
    case 'resource': {
      const { resource } = block;
      const fileName = unescape(
        resource.uri
          .replace(/[?#].*/s, '')
          .split('/')
          .at(-1) || 'resource',
      );
      return [
        heading(`Resource: ${resource.uri}`, resource),
        'text' in resource ? { type: 'text', text: resource.text } : inline(resource.blob, resource.mimeType, fileName),
      ];
    }
  }
}

function isForModel({ annotations }: ContentBlock): boolean {
  return !annotations?.audience?.length || annotations.audience.includes('assistant');
}

/** Gives what a block says: its text, and the JSON value that the text holds if it holds one. */
function readingsOf(block: ContentBlock): unknown[] {
  if (block.type !== 'text') return [block];
  try {
    return [block.text, JSON.parse(block.text)];
  } catch {
    return [block.text];
  }
}

/** True if the blocks already say it all. Servers send a copy as text, or wrap their text as in `{ "result": … }`. */
function repeats(structured: unknown, content: readonly ContentBlock[]): boolean {
  const readings = content.map(readingsOf);
  const lists = [content, readings.map((all) => all[0]), readings.map((all) => all.at(-1))];
  const said = new Set([...readings.flat(), ...lists].map(canonicalJson));
  const fields = isPlainObject(structured) ? Object.values(structured) : [];
  return (
    content.length > 0 &&
    [structured, ...(fields.length === 1 ? fields : [])].some((value) => said.has(canonicalJson(value)))
  );
}

/** Gives what a tool's `run` returns for this result. An error result is thrown, with its text passed through `scrub`. */
export function outputOf(
  { content, structuredContent, isError }: CallToolResult,
  scrub: (text: string) => string,
): unknown {
  const parts = content.filter(isForModel).flatMap(partsOf);
  if (structuredContent !== undefined && structuredContent !== null && !repeats(structuredContent, content)) {
    parts.push({ type: 'text', text: JSON.stringify(structuredContent) });
  }
  if (parts.length === 0 && content.length > 0) {
    parts.push({ type: 'text', text: 'The server marked all of its result as for the user alone.' });
  }
  const texts = parts.flatMap((part) => (part.type === 'text' ? [part.text] : []));
  if (isError) throw new Error(scrub(texts.join('\n')) || 'The tool failed and gave no reason.');
  return texts.length === parts.length ? texts.join('\n') : toolContent(parts);
}
