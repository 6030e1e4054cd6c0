import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { toolContent } from '../definition/tool-content.js';
import type { Content } from '../messages/values.js';
import { withoutSecrets } from './failure.js';
import type { Endpoint } from './options.js';

/** MCP takes base64 with line breaks or without padding, and providers do not. */
function inline(base64: string, mimeType: string | undefined, fileName: string): Content {
  const data = Buffer.from(base64, 'base64').toString('base64');
  if (mimeType?.startsWith('image/')) return { type: 'inlineImage', mimeType, data };
  return { type: 'inlineFile', mimeType: mimeType || 'application/octet-stream', fileName, data };
}

function partOf(block: ContentBlock): Content {
  switch (block.type) {
    case 'text':
      return { type: 'text', text: block.text };
    case 'image':
    case 'audio':
      return inline(block.data, block.mimeType, block.type);
    case 'resource_link':
      return { type: 'text', text: `${block.name}: ${block.uri}` };
    case 'resource': {
      const { resource } = block;
      if ('text' in resource) return { type: 'text', text: resource.text };
      return inline(resource.blob, resource.mimeType, resource.uri.split('/').at(-1) || 'resource');
    }
  }
}

/** What a tool's `run` returns for this result. One that is flagged as an error is thrown. */
export function outputOf({ content, structuredContent, isError }: CallToolResult, endpoint: Endpoint): unknown {
  const parts = content.map(partOf);
  const texts = parts.flatMap((part) => (part.type === 'text' ? [part.text] : []));
  if (texts.length === 0 && structuredContent !== undefined) {
    const text = JSON.stringify(structuredContent);
    texts.push(text);
    parts.unshift({ type: 'text', text });
  }
  if (isError) throw new Error(withoutSecrets(texts.join('\n'), endpoint) || 'The tool failed and gave no reason.');
  return texts.length === parts.length ? texts.join('\n') : toolContent(parts);
}
